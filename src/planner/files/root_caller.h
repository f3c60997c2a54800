#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// The launcher's steps for a caller who is root. Without any capability, uid 0 still owns the
// system's files and the kernel's settings, so these take that away too.
Steps steps_for_root(const Site& site, const Layout& layout, Notes& notes);

}  // namespace hutch::planner
