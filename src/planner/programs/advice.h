#pragma once

#include "config/profile.h"
#include "plan/plan.h"
#include "planner/facts.h"

namespace hutch::planner {

// Why a command that the host has could not be started under `flags`, and which further flags would
// let it. It names only flags with which a new plan has all that the command needs.
std::optional<std::string> explain_missing_command(const std::string& command,
                                                   const std::vector<config::Setting>& flags, const plan::Plan& plan,
                                                   const Facts& facts);

}  // namespace hutch::planner
