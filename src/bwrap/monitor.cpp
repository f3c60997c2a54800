#include "bwrap/monitor.h"

#include <sys/prctl.h>

#include <algorithm>

#include "supervisor/launch/sandbox.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process_table.h"

namespace hutch::bwrap {
namespace {

void join(int& fd, int type, const std::string& what) {
  if (fd < 0) return;
  sys::must("join the " + what, ::setns, fd, type);
  ::close(std::exchange(fd, -1));
}

// The pid as the caller's /proc shows it, which differs from ours after joining a pid namespace.
pid_t pid_in_proc(const sys::Fd& pidfd) {
  const std::string info = sys::read_file(sys::format("/proc/self/fdinfo/{}", pidfd.get()));
  return std::stoi(info.substr(info.find("Pid:") + 4));
}

void announce(const Invocation& invocation, pid_t child, int network) {
  if (invocation.info_fd < 0 && invocation.status_fd < 0) return;
  const pid_t pid = pid_in_proc(sys::open_pidfd(child));
  Strings members{sys::format("\"child-pid\": {}", pid)};
  for (const auto& [name, flag] : {std::pair<std::string, unsigned long>{"cgroup", CLONE_NEWCGROUP},
                                   {"ipc", CLONE_NEWIPC},
                                   {"mnt", CLONE_NEWNS},
                                   {"net", CLONE_NEWNET},
                                   {"pid", CLONE_NEWPID},
                                   {"uts", CLONE_NEWUTS}}) {
    if ((invocation.plan.process.namespaces & flag) == 0) continue;
    const sys::Fd handle = name == "net" ? sys::duplicate(network)
                                         : sys::try_open(AT_FDCWD, sys::process_file(pid, "ns/" + name), O_RDONLY);
    if (handle) members.push_back(sys::format("\"{}-namespace\": {}", name, sys::stat_of(handle.get()).st_ino));
  }
  if (const sys::Fd info(invocation.info_fd); info)
    sys::write_all(info.get(), sys::format("{{\n    {}\n}}\n", sys::join(members, ",\n    ")));
  if (invocation.status_fd >= 0)
    sys::write_all(invocation.status_fd, sys::format("{{ {} }}\n", sys::join(members, ", ")));
  if (const sys::Fd block(invocation.map_block_fd); block) {
    char byte = 0;
    sys::attempt(::read, block.get(), &byte, 1);
  }
}

int await_status(const ipc::InitChannel& channel, sys::Child first) {
  auto news = channel.receive();
  if (const auto* failure = news ? news->as<ipc::Failure>() : nullptr) throw failure->error();
  if (const auto* exited = news ? news->as<ipc::Exited>() : nullptr) {
    first.abandon();  // The reaper stays for as long as the command's children do.
    return exited->wait_status;
  }
  return first.wait();
}

int launch(Invocation& invocation) {
  plan::Plan& plan = invocation.plan;
  if (plan.direct->die_with_parent)
    sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  std::optional<supervisor::Sandbox> sandbox;
  try {
    sandbox.emplace(plan);
  } catch (const sys::Error&) {
    if (!invocation.user_namespace_is_optional) throw;
    plan.process.namespaces &= ~CLONE_NEWUSER;
    sandbox.emplace(plan);
  }
  sandbox->provide_network([&](int network) { announce(invocation, sandbox->init_pid(), network); });
  sys::Child first = sandbox->release_init();
  // The caller may be waiting for the end of a pipe that only the command should hold.
  sandbox->spawner.close();
  sys::close_others({sandbox->channel.fd(), first.pidfd(), invocation.status_fd});
  const int status = sys::shell_status(await_status(sandbox->channel, std::move(first)));
  if (invocation.status_fd >= 0) sys::write_all(invocation.status_fd, sys::format("{{ \"exit-code\": {} }}\n", status));
  return status;
}

std::string replaced(std::string text, const std::string& part, const std::string& with) {
  const size_t at = text.find(part);
  return at == std::string::npos ? text : text.replace(at, part.size(), with);
}

}  // namespace

int launch_and_wait(Invocation& invocation) {
  const bool nests_pids = invocation.pid_namespace >= 0 && (invocation.plan.process.namespaces & CLONE_NEWPID) != 0;
  join(invocation.user_namespace, CLONE_NEWUSER, "user namespace");
  join(invocation.pid_namespace, CLONE_NEWPID, "pid namespace");
  if (!nests_pids) return launch(invocation);
  // A process that has joined a pid namespace can't make one below it, but its child can.
  if (invocation.plan.direct->die_with_parent) ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  const pid_t child = sys::must("fork for --pidns", ::fork);
  if (child == 0) return launch(invocation);
  sys::close_others({});
  return sys::shell_status(sys::Child(child, sys::open_pidfd(child)).wait());
}

std::string in_bubblewraps_words(const sys::Error& error, const plan::Plan& plan) {
  const std::string reason = std::strerror(error.code());
  switch (error.fault()) {
    case sys::Fault::mount_proc:
      return sys::format(
          "Can't mount proc on /newroot{}: {}",
          std::ranges::find(plan.view.steps, plan::MountStep::Kind::proc, &plan::MountStep::kind)->target, reason);
    case sys::Fault::id_map:
      return "setting up uid map: " + reason;
    case sys::Fault::loopback:
      return "loopback: Failed RTM_NEWADDR: " + reason;
    case sys::Fault::namespaces:
      return error.code() == EPERM ? "No permissions to create a new namespace; `hutch doctor` says why"
                                   : "Creating new namespace failed: " + reason;
    case sys::Fault::exec:
      return sys::format("execvp {}: {}", plan.direct->program, reason);
    default:
      // The rest differ from ours only in spelling.
      return replaced(replaced(error.what(), "cannot ", "Can't "), ": " + sys::describe_errno(error.code()),
                      ": " + reason);
  }
}

}  // namespace hutch::bwrap
