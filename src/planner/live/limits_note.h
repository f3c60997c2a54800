#pragma once

#include "plan/plan.h"

namespace hutch::planner {

// The text of /run/hutch/limits.md, which tells an agent what it has and how to ask for more.
std::string describe_limits(const plan::Plan& plan);

}  // namespace hutch::planner
