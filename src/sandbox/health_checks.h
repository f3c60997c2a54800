#pragma once

#include "sys/path.h"
#include "sys/process.h"

namespace hutch::sandbox {

// podman leaves the timing of containers' health checks to systemd, and Compose waits for them. This takes its place,
// for good. `podman` has the options that name the store, and `run_root` is the one for what doesn't last.
[[noreturn]] void keep_checking_health(const sys::Program& podman, const sys::Path& run_root);

}  // namespace hutch::sandbox
