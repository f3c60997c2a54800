#pragma once

#include "planner/files/imports.h"

namespace hutch::planner {

// pnpm refuses a node_modules that was made from a store at another path, and inside it would choose another, since
// the project is a mount of its own. So its settings name the host's path, and private state is there.
Steps plan_pnpm(const Policy& policy, const Site& site, const Layout& layout, const Imports& imports, Notes& notes);

}  // namespace hutch::planner
