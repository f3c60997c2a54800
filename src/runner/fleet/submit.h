#pragma once

#include "ipc/runner_options.h"

namespace hutch::runner {

// Queues a job, prints its output, and returns its exit status.
int submit(const ipc::SubmitOptions& options);

}  // namespace hutch::runner
