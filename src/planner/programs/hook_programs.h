#pragma once

#include "planner/files/imports.h"
#include "planner/programs/finder.h"

namespace hutch::planner {

// Grants what the hooks and MCP servers of the agent's settings run, unless a command could have chosen it. A guard
// that could not start is noted as a reason to stop, since the agent would go on without it.
void add_settings_programs(const Imports& imports, const Site& site, const Layout& layout, ProgramFinder& finder,
                           Notes& notes);

}  // namespace hutch::planner
