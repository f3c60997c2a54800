#include "sandbox/canceller.h"

#include <algorithm>

#include "sandbox/start_command.h"
#include "sys/spawn_options.h"

namespace hutch::sandbox {
namespace {

void signal_group(pid_t group, int number) {
  if (::kill(-group, number) == -1) ::kill(group, number);
  if (number == SIGTERM || number == SIGHUP) ::kill(-group, SIGCONT);  // A stopped process can't act on them.
}

}  // namespace

void Canceller::signal(pid_t group, int number, Complaint complain) {
  if (process_.killer.empty() || (number != SIGTERM && number != SIGINT && number != SIGKILL)) {
    signal_group(group, number);
    return;
  }
  const auto killer =
      running_.insert(running_.end(), {.pid = 0, .group = group, .number = number, .complain = std::move(complain)});
  sys::SpawnOptions options;
  options.change_directory(process_.directory);
  if (const int code =
          options.start(killer->pid, process_.killer, {process_.killer, std::to_string(group), ::sigabbrev_np(number)},
                        environment_of(process_))) {
    conclude(killer, sys::format("could not start ({})", sys::describe_errno(code)));
    return;
  }
  killer->deadline = loop_.after(plan::killer_deadline, [this, killer] {
    ::kill(-killer->pid, SIGKILL);
    conclude(killer, "did not finish in time");
  });
}

void Canceller::on_child_exit(pid_t pid, int wait_status) {
  const auto killer = std::ranges::find(running_, pid, &Killer::pid);
  if (killer != running_.end())
    conclude(killer, wait_status == 0 ? "" : sys::format("failed with status {}", sys::shell_status(wait_status)));
}

void Canceller::conclude(std::list<Killer>::iterator killer, const std::string& fault) {
  if (!fault.empty()) {
    killer->complain(sys::format("the exec killer {} {}, so hutch sent {} to the group itself", process_.killer, fault,
                                 ::sigabbrev_np(killer->number)));
  }
  // A KILL is a promise, whatever the killer made of it.
  if (!fault.empty() || killer->number == SIGKILL) signal_group(killer->group, killer->number);
  running_.erase(killer);
}

}  // namespace hutch::sandbox
