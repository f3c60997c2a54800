#pragma once

#include "plan/plan.h"

namespace hutch::bwrap {

// Inside a sandbox that has no user namespaces, this stands in for bubblewrap with Landlock, so that an agent's own
// sandbox still keeps its tools from writing. Throws at a view that it can't imitate.
[[noreturn]] void run_without_namespaces(const plan::Plan& plan);

}  // namespace hutch::bwrap
