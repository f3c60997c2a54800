#include "sandbox/freezer.h"

#include <algorithm>
#include <csignal>
#include <set>
#include <thread>

#include "sys/process.h"
#include "sys/process_table.h"

namespace hutch::sandbox {

// A generation at a time: a shell that saw its job stop would take the terminal back.
void Freezer::freeze(const std::function<bool(pid_t)>& is_spared) {
  const auto deadline = Clock::now() + std::chrono::seconds(1);
  for (bool is_late = false; !is_late; std::this_thread::sleep_for(std::chrono::microseconds(100))) {
    is_late = Clock::now() > deadline;
    auto running = sys::list_processes();
    std::erase_if(running, [&](const auto& process) {
      return process.pid == 1 || process.is_zombie || process.is_suspended || is_spared(process.pid);
    });
    if (running.empty()) return;
    std::set<pid_t> pids;
    for (const auto& process : running) pids.insert(process.pid);
    for (const auto& process : running) {
      if ((!is_late && pids.contains(process.parent)) || ::kill(process.pid, SIGSTOP) != 0) continue;
      if (std::ranges::count(frozen_, process.pid) == 0) frozen_.push_back(process.pid);
    }
  }
}

void Freezer::thaw() {
  for (; !frozen_.empty(); frozen_.pop_back()) ::kill(frozen_.back(), SIGCONT);
}

}  // namespace hutch::sandbox
