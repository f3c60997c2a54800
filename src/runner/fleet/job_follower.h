#pragma once

#include "runner/fleet/broker.h"

namespace hutch::runner {

// Prints a job's output from its start until its end, through any outage of the broker. Returns its exit status.
int follow_job(const ipc::BrokerOptions& options, const std::string& id);

// For a person's command that waits: calls `work` with a new connection after each failure, and says so.
void wait_out_outages(const ipc::BrokerOptions& options, const std::function<void(Broker&)>& work);

}  // namespace hutch::runner
