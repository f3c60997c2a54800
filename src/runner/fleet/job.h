#pragma once

#include "runner/agents/agents.h"
#include "runner/fleet/broker.h"

namespace hutch::runner {

// Runs one delivery of a job in an agent of its own. Returns the sequence number of its
// hutch.job_finished event, or 0 if `stop` interrupted it and another runner should take it.
int64_t run_job(Service& service, Agents& agents, const Delivery& delivery, const std::stop_token& stop);

}  // namespace hutch::runner
