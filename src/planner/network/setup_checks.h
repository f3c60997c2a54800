#pragma once

#include "planner/network/agent_setup.h"

namespace hutch::planner {

// Throws, with the flags that would do, if the user's set-up needs more than this run has. `provided` are the variables
// that relays set. Returns whether the user has opened a way to a provider that has no relay.
bool check_setup(const AgentSetup& setup, const plan::NetworkPlan& network, const std::vector<plan::Relay>& relays,
                 const std::vector<plan::Variable>& provided);

// True if a flag or a profile passes that variable, or sets it.
bool is_handed_over(const std::string& variable, const Policy& policy, const Site& site);

// The flag that would open a host or a URL. Empty if it is open.
std::string flag_to_reach(const std::string& place, const Policy& policy, const plan::NetworkPlan& network);

}  // namespace hutch::planner
