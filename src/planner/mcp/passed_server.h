#pragma once

#include "planner/mcp/servers.h"

namespace hutch::planner {

struct PassedServer {
  Servers added;          // At most one.
  std::string for_agent;  // What takes its place in the editor's message. Empty if nothing may.
  Strings warnings;
};

// Treats an MCP server that an editor passes in, as JSON of the Agent Client Protocol, as one of the user's settings.
// `taken` are the keys that the run's servers have.
PassedServer plan_passed_server(std::string_view written, Policy policy, const plan::Plan& live, const Strings& taken,
                                const Facts& facts);

}  // namespace hutch::planner
