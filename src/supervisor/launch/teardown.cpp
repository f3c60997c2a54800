#include "supervisor/launch/teardown.h"

#include <linux/nsfs.h>
#include <sys/ioctl.h>

#include "sys/files.h"
#include "sys/process_table.h"

namespace hutch::supervisor {
namespace {

constexpr Milliseconds barrier_wait{2000};
constexpr Milliseconds kill_wait{3000};

// We hold the namespace open, so no other can have its inode number.
bool is_in_namespace(pid_t pid, const sys::Stat& ours) {
  for (sys::Fd at = sys::try_open(AT_FDCWD, sys::process_file(pid, "ns/pid"), O_RDONLY); at;
       at = sys::Fd(::ioctl(at.get(), NS_GET_PARENT))) {
    const sys::Stat theirs = sys::stat_of(at.get());
    if (theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino) return true;
  }
  return false;
}

struct NamespaceMember {
  sys::ProcessEntry entry;
  sys::Fd pidfd;
};

std::vector<NamespaceMember> find_members(pid_t init, int pid_namespace) {
  const sys::Stat ours = sys::stat_of(pid_namespace);
  std::vector<NamespaceMember> members;
  for (auto& process : sys::list_processes()) {
    // Opened first: if the pid is reused after this, a signal through it reaches nobody.
    sys::Fd pidfd = sys::open_pidfd(process.pid);
    if (pidfd && process.pid != init && is_in_namespace(process.pid, ours))
      members.push_back({std::move(process), std::move(pidfd)});
  }
  return members;
}

plan::Survivor describe(const sys::ProcessEntry& process) {
  const std::string line = sys::try_read_file(sys::process_file(process.pid, "cmdline")).value_or("").substr(0, 500);
  const std::string command = line.empty() ? sys::format("[{}]", process.name) : sys::join(sys::split(line, '\0'), " ");
  return {.pid = process.pid, .command = sys::printable(command)};
}

}  // namespace

plan::Teardown verify_teardown(sys::Child& init, int pid_namespace) {
  plan::Teardown teardown{.verified = init.wait_for(barrier_wait).has_value()};
  if (teardown.verified) return teardown;
  for (const auto& member : find_members(init.pid(), pid_namespace)) sys::signal_pidfd(member.pidfd.get(), SIGKILL);
  teardown.verified = init.wait_for(kill_wait).has_value();
  if (teardown.verified) return teardown;
  for (const auto& member : find_members(init.pid(), pid_namespace))
    teardown.survivors.push_back(describe(member.entry));
  if (teardown.survivors.empty()) teardown.survivors.push_back({.pid = init.pid(), .command = "[the sandbox's pid 1]"});
  init.abandon();
  return teardown;
}

}  // namespace hutch::supervisor
