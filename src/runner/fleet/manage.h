#pragma once

#include "ipc/runner_options.h"

namespace hutch::runner {

// `hutch jobs`.
void manage_jobs(const ipc::JobsOptions& options);

}  // namespace hutch::runner
