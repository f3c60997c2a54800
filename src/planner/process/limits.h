#pragma once

#include "planner/site.h"

namespace hutch::planner {

// Adds the default on processes, and finds a cgroup for the limits. Throws if one can't be held without a cgroup, and
// there is none.
plan::Limits plan_limits(const Policy& policy, const Facts& facts, const Steps& steps, Notes& notes);

}  // namespace hutch::planner
