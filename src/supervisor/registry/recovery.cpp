#include "supervisor/registry/recovery.h"

#include <sys/file.h>

#include "mounts/guards.h"
#include "mounts/placeholders.h"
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

// Nothing unless the run's engines have outlived it, and finished their review.
std::optional<Strings> take_notes(const std::string& watch) {
  std::optional<Strings> lines;
  for (const auto& entry : watch.empty() ? std::vector<sys::DirectoryEntry>{} : sys::try_list_directory(watch)) {
    const std::string folder = watch + "/" + entry.name;
    const sys::Fd lock = sys::try_open_exact(folder, O_RDONLY | O_DIRECTORY);
    for (int tries = 0; lock && tries < 500 && ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0; ++tries) ::usleep(10'000);
    if (const auto text = sys::try_read_file(folder + "/notes", 16 * sys::mebibyte))
      std::ranges::move(sys::split(*text, '\0'), std::back_inserter(lines ? *lines : lines.emplace()));
    ::unlink((folder + "/notes").c_str());
    ::rmdir(folder.c_str());
  }
  ::rmdir(watch.c_str());
  return lines;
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
  const auto notes = take_notes(record.watch);
  for (auto path = record.placeholders.rbegin(); path != record.placeholders.rend(); ++path)
    mounts::remove_placeholder(sys::Path(*path));
  if (notes) {
    for (const auto& line : *notes) warnings.push_back(sys::format("after {}, {}", run, line));
    return warnings;
  }
  if (!record.watch.empty()) {
    warnings.push_back(
        sys::format("{} ended before its protected files were checked; look for new settings and hooks in {}", run,
                    record.project));
  }
  if (sys::try_lstat(record.held_draft)) {
    warnings.push_back(sys::format("{} changed protected files, which wait for review: hutch diff {}", run,
                                   sys::shell_word(record.name)));
  }
  for (const auto& pattern : record.guards) {
    try {
      for (const auto& path : sys::expand_glob(sys::HostFiles(), pattern, mounts::ignored_in(record.project))) {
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
