#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// uv and Poetry delete a `.venv` whose Python they can't start. Each such one gets private state in its place.
// A command can have made its links, so they never lead to a grant. `dependencies` are those of the survey.
Steps plan_python_environments(const Policy& policy, const Site& site, const Layout& layout,
                               const sys::Paths& dependencies, Notes& notes);

}  // namespace hutch::planner
