#pragma once

#include <sys/types.h>

#include <cstdint>

namespace hutch::runner {

struct ProcessUsage {
  uint64_t cpu_ms = 0;  // With that of the processes that have ended.
  uint64_t memory = 0;  // Resident, and not backed by a file.
  uint64_t cached = 0;  // Resident, and backed by one.
  uint64_t processes = 0;
};

// Of a sandbox's first process and all below it.
ProcessUsage usage_below(pid_t init);

}  // namespace hutch::runner
