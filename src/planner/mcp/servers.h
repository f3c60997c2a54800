#pragma once

#include "planner/files/imports.h"

namespace hutch::planner {

struct Servers {
  std::vector<plan::LocalServer> local;
  std::vector<plan::RemoteServer> remote;
  bool are_judged = false;  // By the agent, by their definitions.
};

// Takes the MCP servers of the user's own settings out of the agent's sandbox. In `imports`, each gives way to a
// command or URL of hutch's that leads to it. One that must stay inside is left there, without its secrets.
Servers plan_servers(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                     Imports& imports, Notes& notes, Strings taken_keys = {});

}  // namespace hutch::planner
