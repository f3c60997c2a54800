#pragma once

#include "config/policy.h"
#include "planner/facts.h"

// Asks the user's package managers where they install from. Each runs in a sandbox that has its settings, and neither
// the project nor a network. An answer is kept until those settings or the programs change.
namespace hutch::supervisor {

std::vector<config::Policy::Registries> ask_for_registries(const config::Policy& policy, const planner::Facts& facts);

// Puts them into a policy that asks for --packages.
void provide_registries(config::Policy& policy, const planner::Facts& facts);

// Puts them into one that doesn't, so that it can be offered. That must cost little, so only the toolchains that the
// policy or the command names are asked, and the others count if their answer is known.
void foresee_registries(config::Policy& policy, const planner::Facts& facts, const Strings& command);

}  // namespace hutch::supervisor
