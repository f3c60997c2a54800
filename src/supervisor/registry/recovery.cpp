#include "supervisor/registry/recovery.h"

#include "protect/guard.h"
#include "protect/placeholders.h"
#include "supervisor/launch/cgroup.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"
#include "sys/process_table.h"

namespace hutch::supervisor {
namespace {

// False if the recorded process may still be running.
bool end_process(const ProcessIdentity& recorded) {
  // A pidfd doesn't stop reuse of the pid, so the checks come after it is open.
  const sys::Fd pidfd = sys::open_pidfd(recorded.pid);
  const auto process = sys::read_process(recorded.pid);
  if (!pidfd || !process || process->start_time != recorded.start_time) return true;
  const auto pid_namespace = sys::read_link(sys::process_file(recorded.pid, "ns/pid"));
  if (pid_namespace && *pid_namespace != recorded.pid_namespace) return true;
  // Init hides its namespaces by not being dumpable. It gets no signal then, only time to die.
  if (pid_namespace) sys::signal_pidfd(pidfd.get(), SIGKILL);
  return sys::wait_readable(pidfd.get(), Milliseconds(1000));
}

}  // namespace

Strings clean_up_after(const Record& record) {
  Strings warnings;
  const std::string run = "the crashed run " + record.name;
  if (record.pid_space == current_pid_space()) {
    for (const auto& process : record.processes) {
      if (!end_process(process)) warnings.push_back(sys::format("process {} of {} is still there", process.pid, run));
    }
    if (!record.cgroup.empty()) remove_cgroup(record.cgroup);
  }
  for (auto path = record.placeholders.rbegin(); path != record.placeholders.rend(); ++path)
    protect::remove_placeholder(sys::Path(*path));
  if (sys::try_lstat(record.held_draft)) {
    warnings.push_back(sys::format("{} changed protected files, which wait for review: hutch diff {}", run,
                                   sys::shell_word(record.name)));
  }
  for (const auto& pattern : record.guards) {
    try {
      for (const auto& path : protect::find_guarded(pattern, sys::Path(record.project))) {
        if (!sys::contains(record.guarded_paths, path)) {
          warnings.push_back(sys::format(
              "the protected path {} appeared during or after {}; it was left in place, so review it", path, run));
        }
      }
    } catch (const sys::Error& error) {
      warnings.push_back(sys::format("{}, after {}", error.what(), run));
    }
  }
  return warnings;
}

}  // namespace hutch::supervisor
