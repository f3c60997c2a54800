#include "mounts/helper/missed_calls.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "sys/format.h"

namespace hutch::mounts {

MissedCalls::MissedCalls(const ipc::AnswerCalls& plan, const ipc::HelperChannel& supervisor)
    : supervisor_(supervisor), proc_(sys::open_file("/proc", O_PATH)) {
  for (const auto& step : plan.view.steps) {
    if (step.purpose == plan::Purpose::hide) hidden_.push_back(step.target);
  }
}

void MissedCalls::note(const sys::TrappedCall& call, const sys::CallTrap& trap) {
  using enum sys::TrappedCall::Kind;
  constexpr size_t most_remembered = 200'000;
  const auto& [directory, address, spelled] = call.kind == rename ? call.second : call.first;
  if (spelled.empty() || call.kind == other || !trap.is_waiting(call)) return;
  std::string path = spelled;
  if (!path.starts_with('/')) {
    const auto start = sys::read_link(
        directory == AT_FDCWD ? sys::format("{}/cwd", call.pid) : sys::format("{}/fd/{}", call.pid, directory),
        proc_.get());
    if (!start || !start->starts_with('/') || !trap.is_waiting(call)) return;
    path = sys::join_path(*start, path);
  }
  const bool writes = call.kind != read && call.kind != look;
  if (seen_.size() == most_remembered) seen_.clear();
  if (seen_.insert((writes ? "w" : "r") + path).second)
    judge(path, writes, call.kind == mkdir || call.kind == rename || (call.flags & O_CREAT) != 0);
}

void MissedCalls::judge(const std::string& path, bool writes, bool creates) const {
  const sys::Path normal(path);
  if (normal.is_within(sys::Path("/proc")) || normal.is_within(sys::Path("/dev/fd")))
    return;  // They would be this process's own.
  const auto error_of = [](const std::string& place, int mode) {
    return ::faccessat(AT_FDCWD, place.c_str(), mode, AT_EACCESS) == 0 ? 0 : errno;
  };
  const int error = error_of(path, writes ? W_OK : F_OK);
  const bool is_hidden =
      std::ranges::any_of(hidden_, [&](const sys::Path& hidden) { return normal.is_within(hidden); });
  if (is_hidden || (error == EROFS && !(creates && S_ISDIR(sys::try_lstat(path).value_or(sys::Stat{}).st_mode))) ||
      (error == ENOENT && !creates)) {
    supervisor_.send(ipc::Missed{normal, writes});
  } else if (const int above = error == ENOENT ? error_of(normal.parent(), W_OK) : 0;
             above == ENOENT || above == EROFS) {
    supervisor_.send(ipc::Missed{normal.parent(), true});
  }
}

}  // namespace hutch::mounts
