#pragma once

#include "planner/files/imports.h"

namespace hutch::planner {

struct Programs {
  Steps steps;
  sys::Paths packages;                                  // Folders to search for secrets.
  Strings variables;                                    // Patterns for the caller's variables that they need.
  std::vector<std::pair<size_t, std::string>> notices;  // About MCP servers, by the index of their import.
};

// Grants the programs that the policy names, and those of the user's MCP servers.
Programs plan_programs(const Policy& policy, const Site& site, const Layout& layout,
                       const std::vector<ImportedServer>& servers, Notes& notes);

void note_hidden_programs(const Layout& granted, const Layout& restricted, const Site& site, Notes& notes);

}  // namespace hutch::planner
