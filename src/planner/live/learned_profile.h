#pragma once

#include <map>

#include "plan/plan.h"
#include "planner/facts.h"

namespace hutch::planner {

// Paths that a command tried and lacked, each with whether it wanted to write.
using MissedPaths = std::map<sys::Path, bool>;

// The text of a profile that would have given the command those, and the hosts that the report names.
std::string learn_profile(const MissedPaths& missed, const plan::Plan& plan, const plan::Report& report,
                          const Strings& command, const Facts& facts);

}  // namespace hutch::planner
