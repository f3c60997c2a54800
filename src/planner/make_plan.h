#pragma once

#include "config/policy.h"
#include "planner/facts.h"

namespace hutch::planner {

// Changes nothing on the host, and learns of it only through `facts`. Throws if the policy can't be honoured.
plan::Plan make_plan(const config::Policy& policy, const Facts& facts);

// The same for this host, from flags.
plan::Plan make_plan(const std::vector<config::Setting>& flags, const config::Caller& caller);

}  // namespace hutch::planner
