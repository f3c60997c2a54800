#pragma once

#include "config/policy.h"
#include "planner/facts.h"

namespace hutch::planner {

// Whether a plan reaches `subject`, an absolute path or HOST[:PORT], by which rule, and what would change that.
// Throws if it is neither. `served` has the ports on which a live sandbox's own servers listen.
plan::Explanation explain(const std::string& subject, const config::Policy& policy, const plan::Plan& plan,
                          const Facts& facts, const std::vector<uint16_t>& served = {});

}  // namespace hutch::planner
