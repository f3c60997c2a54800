#pragma once

#include "ipc/runner_options.h"

namespace hutch::runner {

// `hutch jobs`. Returns its exit status.
int manage_jobs(const ipc::JobsOptions& options);

}  // namespace hutch::runner
