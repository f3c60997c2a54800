#pragma once

#include "protocol/runner_options.h"

namespace hutch::runner {

// Queues a job, prints its output, and returns its exit status.
int submit(const protocol::SubmitOptions& options);

}  // namespace hutch::runner
