#pragma once

#include "planner/credentials/trust.h"

// --packages and --packages-before.
namespace hutch::planner {

// Gives `network` the registries that the policy has found, and sockets for those that have an address and no name.
void plan_packages(const Policy& policy, const Site& site, plan::NetworkPlan& network, Notes& notes);

// The variables that the user's settings refer to, less the secrets.
std::vector<plan::Variable> package_variables(const Policy& policy, const Site& site, const plan::NetworkPlan& network);

// For npm and pip, if the user's settings name authorities of their own.
void add_package_trust(Trust& trust, const Policy& policy, const Site& site);

// Maven's settings can't be imported, since no filter knows their passwords.
Steps plan_maven_settings(const Policy& policy, const Site& site, const Layout& layout, const Path& home);

// True if --packages is the fix for that place. Port 0 asks about any port.
bool is_unlent_registry(const Policy& policy, const std::string& host, uint16_t port);

}  // namespace hutch::planner
