#pragma once

#include "config/embedding.h"
#include "planner/site.h"

// The sandbox of one MCP server, beside the agent's.
namespace hutch::planner {

// Its options, from the agent's run as it is now.
config::Embedding plan_server_sandbox(const plan::LocalServer& server, const Policy& agents_policy,
                                      const plan::Plan& agents_plan, const config::Caller& caller);

// In the server's own plan: makes room for the agent's trees. Throws if the agent could steer a private server.
void fit_to_agent(plan::Plan& plan, const plan::ServerRole& role, const Site& site, Notes& notes);

}  // namespace hutch::planner
