#pragma once

#include "planner/files/imports.h"
#include "settings/server_values.h"

// What a stdio server needs in its own sandbox, and whether the agent could steer it.
namespace hutch::planner {

// The agent's run.
struct ServerSurroundings {
  const Policy& policy;
  const Site& site;
  const Layout& layout;
  const Imports& imports;
};

// Fills in all that follows from the definition. Throws the reason if the server can't run apart.
void complete_local_server(plan::LocalServer& server, const Policy::Server& own, const ServerSurroundings& agent,
                           Notes& notes);

// The caller's variables with their secrets masked, since planning must leave no copy of one.
settings::VariableLookup harmless_lookup(const config::Caller& caller);

// The paths in these words, also in a line for the shell. Relative ones start at the project.
Strings paths_named_in(const Strings& words, const Site& site);
// The first of them that a sandboxed command could write, or lead elsewhere.
std::optional<std::string> first_writable(const Strings& paths, const Site& site);

}  // namespace hutch::planner
