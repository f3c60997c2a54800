#pragma once

#include "runner/agents/agents.h"

namespace hutch::runner {

// Takes jobs from the fleet's queue, up to the capacity, until `stop`. Then it hands the unfinished ones back.
void work_on_queue(Service& service, Agents& agents, const std::stop_token& stop);

}  // namespace hutch::runner
