#pragma once

#include "runner/agents/agent.h"
#include "runner/api/replies.h"

// Changes to what a live agent can reach.
namespace hutch::runner {

Reply change_grants(const Service& service, Agent& agent, const std::string& body, bool revokes);
Reply refuse_request(Agent& agent, const std::string& number);
Reply set_secret(Agent& agent, const std::string& relay, const std::string& body);

}  // namespace hutch::runner
