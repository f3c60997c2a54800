#include "sys/process_table.h"

#include "sys/files.h"

namespace hutch::sys {

std::string process_file(pid_t pid, std::string_view name) { return sys::format("/proc/{}/{}", pid, name); }

std::optional<ProcessEntry> read_process(pid_t pid) {
  const std::string text = try_read_file(process_file(pid, "stat")).value_or("");
  // The name is the process's own choice, and may hold parentheses and spaces.
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  const Strings fields = split(std::string_view(text).substr(close + 1), ' ');
  if (close == std::string::npos || fields.size() < 20) return std::nullopt;
  uint64_t ticks = 0;
  for (size_t i = 11; i < 15; ++i) ticks += parse_number<uint64_t>(fields[i]).value_or(0);
  return ProcessEntry{.pid = pid,
                      .parent = parse_number<pid_t>(fields[1]).value_or(0),
                      .is_zombie = fields[0] == "Z",
                      .is_suspended = fields[0] == "T",
                      .is_running = fields[0] == "R",
                      .start_time = parse_number<uint64_t>(fields[19]).value_or(0),
                      .cpu_ticks = ticks,
                      .name = text.substr(open + 1, close - open - 1)};
}

std::vector<ProcessEntry> list_processes() {
  std::vector<ProcessEntry> processes;
  for (const auto& entry : list_directory("/proc")) {
    const auto pid = parse_number<pid_t>(entry.name);
    if (auto process = pid ? read_process(*pid) : std::nullopt) processes.push_back(std::move(*process));
  }
  return processes;
}

}  // namespace hutch::sys
