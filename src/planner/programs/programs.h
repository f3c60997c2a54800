#pragma once

#include "planner/programs/hook_programs.h"

namespace hutch::planner {

struct Programs {
  Steps steps;
  sys::Paths packages;  // Folders to search for secrets, and hooks' scripts.
  Strings variables;    // Patterns for the caller's variables that they need.
  GuardFiles guard_files;
};

// Grants the programs that the policy names, and those of the user's MCP servers and hooks, git's among them.
Programs plan_programs(const Policy& policy, const Site& site, const Layout& layout, const Imports& imports,
                       Notes& notes);

void note_hidden_programs(const Layout& granted, const Layout& restricted, const Site& site, Notes& notes);

}  // namespace hutch::planner
