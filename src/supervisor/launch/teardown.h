#pragma once

#include "plan/report.h"
#include "sys/process.h"

namespace hutch::supervisor {

// Waits for the kernel's barrier: pid 1 can be reaped only when its namespace holds no other
// process. If that takes too long, kills what is left, and names what outlasts even that.
plan::Teardown verify_teardown(sys::Child& init, int pid_namespace);

}  // namespace hutch::supervisor
