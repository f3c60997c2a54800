#pragma once

#include "planner/site.h"

namespace hutch::planner {

// The rules, and the sockets that the gateway serves for them. Relays and the log come on top.
plan::NetworkPlan plan_network(const Policy& policy, const Facts& facts, Notes& notes);

// Gives names an address and the proxy, for what the gateway intercepts.
void open_to_names(plan::NetworkPlan& network);

// What tells clients about the proxy, if there is one.
std::vector<plan::Variable> proxy_variables(const plan::NetworkPlan& network);

}  // namespace hutch::planner
