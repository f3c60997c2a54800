#pragma once

#include "runner/agents/agents.h"
#include "runner/api/fields.h"

namespace hutch::runner {

// For a request with `from`: an agent that starts with another's files, and with what root has changed there.
std::shared_ptr<Agent> provision_from(const Service& service, Agents& agents, AgentSpec spec, const Fields& request);

}  // namespace hutch::runner
