#pragma once

#include "planner/files/imports.h"

namespace hutch::planner {

struct Servers {
  std::vector<plan::LocalServer> local;
  std::vector<plan::RemoteServer> remote;
};

// Takes the MCP servers of the user's own settings out of the agent's sandbox. In `imports`, each gives way to a
// command or URL of hutch's that leads to it. One that must stay inside is left there, without its secrets.
Servers plan_servers(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                     Imports& imports, Notes& notes);

// Gives the remote ones their port inside.
void add_server_relay(plan::NetworkPlan& network, std::vector<plan::RemoteServer> servers);

}  // namespace hutch::planner
