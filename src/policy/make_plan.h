#pragma once

#include "policy/policy.h"
#include "protocol/plan.h"

namespace hutch::policy {

// Reads the host and changes nothing on it. Throws if the flags and profiles can't be honoured.
protocol::Plan make_plan(const std::vector<Setting>& flags, const Caller& caller);

// Why a command that exists on the host was not found inside, and what would show it.
std::optional<std::string> explain_missing_command(const std::string& command, const protocol::Plan& plan,
                                                   const Caller& caller);

}  // namespace hutch::policy
