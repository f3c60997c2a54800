#pragma once

#include "ipc/runner_options.h"

namespace hutch::runner {

// Runs the service until SIGTERM, SIGINT or SIGHUP, and then shuts it down in order.
void serve(const ipc::ServeOptions& options);

}  // namespace hutch::runner
