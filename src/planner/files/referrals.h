#pragma once

#include <functional>

#include "planner/files/imports.h"

namespace hutch::planner {

// Adds an import of `source` at `target`, if the view has room for it.
using Bring = std::function<void(const Path& target, const Resolved& source, const Origin& origin)>;

// Follows what an agent's settings refer to: included notes, plugins, and the settings of the project and the machine.
// It brings what the user's own files name, and adds all that it has read to `imports.settings`. A file that a command
// could have written brings nothing; what that names and the view lacks is noted.
void follow_referrals(Imports& imports, const Bring& bring, const Policy& policy, const Site& site,
                      const Layout& layout, Notes& notes);

// Notes the variables and hosts that MCP servers need and the plan doesn't give.
void note_server_needs(const Imports& imports, const std::vector<plan::Variable>& environment,
                       const plan::NetworkPlan& network, const Site& site, Notes& notes);

}  // namespace hutch::planner
