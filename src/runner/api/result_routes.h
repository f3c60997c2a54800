#pragma once

#include "runner/agents/agents.h"
#include "runner/api/fields.h"

// What an agent has changed in its project, or in its image.
namespace hutch::runner {

// Writes the patch to `output`, and returns the notes.
Strings write_patch(const Service& service, const AgentRecord& agent, DiffOptions options);

void send_patch(const Service& service, const Agents& agents, const std::string& id, const Request& request,
                http::Stream& connection);
Reply apply_changes(Service& service, const AgentRecord& agent, const std::string& body);
Reply list_checkpoints(const Service& service, const AgentRecord& agent);
Reply take_checkpoint(Service& service, const AgentRecord& agent, const std::string& body);

}  // namespace hutch::runner
