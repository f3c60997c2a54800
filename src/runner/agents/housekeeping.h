#pragma once

#include "runner/agents/agents.h"

namespace hutch::runner {

// Until `stop`: holds agents to --agent-disk, discards drafts after --retain-drafts, and looks after the keeper.
void keep_house(Service& service, Agents& agents, const std::stop_token& stop);

// What the agent has added to the disk. Without --agent-disk, only its own places count.
uint64_t measure_disk(const Service& service, Agent& agent);

}  // namespace hutch::runner
