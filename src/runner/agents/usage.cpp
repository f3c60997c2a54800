#include "runner/agents/usage.h"

#include <unistd.h>

#include "sys/files.h"
#include "sys/process_table.h"

namespace hutch::runner {

ProcessUsage usage_below(pid_t init) {
  const auto page = static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));
  ProcessUsage usage;
  uint64_t ticks = 0;
  const auto words_in = [](const std::string& file) { return sys::split(sys::try_read_file(file).value_or(""), ' '); };
  for (std::vector waiting{init}; !waiting.empty();) {
    const pid_t pid = waiting.back();
    waiting.pop_back();
    const auto process = sys::read_process(pid);
    const Strings pages = words_in(sys::process_file(pid, "statm"));
    if (!process || pages.size() < 3) continue;
    const uint64_t shared = sys::parse_number<uint64_t>(pages[2]).value_or(0);
    ticks += process->cpu_ticks;
    usage.memory += (std::max(sys::parse_number<uint64_t>(pages[1]).value_or(0), shared) - shared) * page;
    usage.cached += shared * page;
    usage.processes += pid == init ? 0 : 1;
    for (const auto& task : sys::try_list_directory(sys::process_file(pid, "task"))) {
      for (const auto& child : words_in(sys::process_file(pid, sys::format("task/{}/children", task.name))))
        waiting.push_back(sys::parse_number<pid_t>(child).value_or(0));
    }
  }
  usage.cpu_ms = ticks * 1000 / ::sysconf(_SC_CLK_TCK);
  return usage;
}

}  // namespace hutch::runner
