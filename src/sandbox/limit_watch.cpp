#include "sandbox/limit_watch.h"

#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include "sys/files.h"
#include "sys/process_table.h"

namespace hutch::sandbox {
namespace {

// Of the whole machine, which costs one call to learn. The count wraps at 65,536.
uint64_t machine_threads() {
  struct sysinfo machine{};
  ::sysinfo(&machine);
  return machine.procs;
}

}  // namespace

LimitWatch::LimitWatch(sys::EventLoop& loop, const plan::Limits& limits, const ipc::InitChannel& supervisor)
    : loop_(loop), supervisor_(supervisor), pids_(limits.pids_by_rlimit ? limits.pids : 0), folders_(limits.folders) {
  look_later();
}

void LimitWatch::look_later() {
  if (pids_ == 0 && folders_.empty()) return;
  timer_ = loop_.after(Milliseconds(pids_ != 0 && machine_threads() > pids_ / 4 ? 100 : 500), [this] {
    look();
    look_later();
  });
}

bool LimitWatch::is_near_process_limit() const {
  const uint64_t near = pids_ - (pids_ / 10);
  if (machine_threads() < near) return false;
  // It ends with the last pid that was given out in here.
  const std::string load = sys::try_read_file("/proc/loadavg").value_or("");
  if (sys::parse_number<uint64_t>(sys::trim(load.substr(load.rfind(' ') + 1))).value_or(near) < near) return false;
  uint64_t threads = 0;
  for (const auto& entry : sys::try_list_directory("/proc")) {
    const auto pid = sys::parse_number<pid_t>(entry.name);
    // That folder has a link for each thread, and the usual two.
    const auto status = pid > 1 ? sys::try_lstat(sys::process_file(*pid, "task")) : std::nullopt;
    if (status) threads += std::max<uint64_t>(status->st_nlink, 3) - 2;
  }
  return threads >= near;
}

void LimitWatch::look() {
  if (pids_ != 0 && is_near_process_limit()) {
    supervisor_.try_send(ipc::Warning{sys::format(
        "the run came to its limit of {} processes and threads; to raise it: --pids N, or --pids none", pids_)});
    pids_ = 0;
  }
  std::erase_if(folders_, [this](const sys::Path& folder) {
    struct statvfs room{};
    if (::statvfs(folder.c_str(), &room) != 0 || (room.f_bavail * 100 > room.f_blocks && room.f_ffree > 0))
      return false;
    supervisor_.try_send(
        ipc::Warning{sys::format("the run has filled its private {}, which holds {} in {} files; to raise that: "
                                 "--tmp-size SIZE, or --tmp-size none",
                                 folder, sys::size_text(room.f_blocks * room.f_frsize), room.f_files)});
    return true;
  });
}

}  // namespace hutch::sandbox
