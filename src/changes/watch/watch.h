#pragma once

#include "ipc/engine_messages.h"
#include "sys/fd.h"

namespace hutch::changes {

// Watches a run until it ends, however it does, and reviews it. It confines this process first.
void watch_run(const ipc::WatchRun& run, std::vector<sys::Fd> descriptors);

}  // namespace hutch::changes
