#include "sandbox/leftovers.h"

#include <algorithm>
#include <thread>

#include "sys/process_table.h"

namespace hutch::sandbox {

Leftovers::Leftovers(const plan::ProcessPlan& process) {
  const auto variable = std::ranges::find(process.environment, agent_variable, &plan::Variable::name);
  if (variable == process.environment.end()) return;
  agent_ = variable->value;
  for (const auto& present : sys::list_processes()) own_.push_back(present.pid);
}

// What an agent leaves becomes init's child.
Strings Leftovers::find(const Commands& commands) const {
  Strings names;
  for (const auto& process : sys::list_processes()) {
    if (process.parent == 1 && !process.is_zombie && process.name != "hutch" && !commands.has_started(process.pid) &&
        std::ranges::count(own_, process.pid) == 0)
      names.push_back(sys::printable(process.name));
  }
  return names;
}

std::string Leftovers::describe(Commands& commands) const {
  if (agent_.empty()) return "";
  // Its helpers take a moment to notice that it has gone, and are no work.
  const auto deadline = Clock::now() + Milliseconds(1500);
  Strings names;
  while (commands.reap() && !(names = find(commands)).empty()) {
    if (Clock::now() < deadline) {
      std::this_thread::sleep_for(Milliseconds(10));
      continue;
    }
    return sys::format(
        "{0} left work in the background, which hutch has ended with the sandbox: {1}; to keep such work going, start "
        "with `hutch --detach {0}`, and detach instead of quitting",
        sys::shell_word(agent_), sys::listed(names));
  }
  return "";
}

}  // namespace hutch::sandbox
