#pragma once

#include "config/policy.h"
#include "planner/facts.h"
#include "sys/error.h"

namespace hutch::planner {

// The refusal of a launch in which something that restricts the agent on the host would not work.
struct MissingGuard : sys::Error {
  MissingGuard(const std::string& message, std::vector<plan::Lack> all) : Error(message), lacks(std::move(all)) {}

  std::vector<plan::Lack> lacks;
};

// Changes nothing on the host, and learns of it only through `facts`. Throws if the policy can't be honoured.
plan::Plan make_plan(const config::Policy& policy, const Facts& facts);

// The same for this host, from flags.
plan::Plan make_plan(const std::vector<config::Setting>& flags, const config::Caller& caller);

}  // namespace hutch::planner
