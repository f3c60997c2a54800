#pragma once

#include "planner/site.h"

namespace hutch::planner {

// Namespaces, ids, the seccomp filter and Landlock. `has_guards` says that protected files can be
// reached for real.
plan::ProcessPlan plan_confinement(const Policy& policy, const Facts& facts, const Steps& steps, bool has_guards,
                                   Notes& notes);

}  // namespace hutch::planner
