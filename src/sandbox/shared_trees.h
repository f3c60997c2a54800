#pragma once

#include "plan/mcp.h"

namespace hutch::sandbox {

// Mounts trees of one live view at the same places in another, in which nothing runs yet. What is later mounted in them
// in the first shows in the second, and never the other way. Both are mount namespaces.
void share_trees(int from, int to, const std::vector<plan::SharedTree>& trees);

}  // namespace hutch::sandbox
