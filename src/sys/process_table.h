#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What /proc says about processes.
namespace hutch::sys {

struct ProcessEntry {
  pid_t pid = 0;
  pid_t parent = 0;
  bool is_zombie = false;
  bool is_suspended = false;
  bool is_running = false;  // Or waiting for a processor.
  uint64_t start_time = 0;  // In ticks since boot; with the pid, it tells processes apart.
  uint64_t cpu_ticks = 0;   // With those of the children that it has waited for.
  std::string name;
};

std::optional<ProcessEntry> read_process(pid_t pid);
std::vector<ProcessEntry> list_processes();
std::string process_file(pid_t pid, std::string_view name);

}  // namespace hutch::sys
