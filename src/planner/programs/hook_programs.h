#pragma once

#include "planner/files/imports.h"
#include "planner/programs/finder.h"

namespace hutch::planner {

// The files that guards run, each with its guard's name.
using GuardFiles = std::map<Path, std::string>;

// Grants what the hooks and MCP servers of the agent's settings run, unless a command could have chosen it. A guard
// that could not start is noted as a reason to stop, since the agent would go on without it.
GuardFiles add_settings_programs(const Imports& imports, const Site& site, const Layout& layout, ProgramFinder& finder,
                                 Notes& notes);

void note_hidden_guards(const GuardFiles& files, const Layout& restricted, const Site& site, Notes& notes);

}  // namespace hutch::planner
