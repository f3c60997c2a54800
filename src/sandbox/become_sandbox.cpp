#include "sandbox/become_sandbox.h"

#include <algorithm>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>

#include "sandbox/init.h"
#include "sandbox/network.h"
#include "sandbox/privileges.h"
#include "sandbox/view.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::sandbox {
namespace {

void close_uninherited(const Inheritance& inherited) {
  std::vector keep{inherited.supervisor.fd(), inherited.door.fd(), inherited.host_proc.get()};
  for (const auto& mount : inherited.mounts) keep.push_back(mount.get());
  sys::close_others(std::move(keep));
  // Commands bring their own streams; holding the caller's would keep its pipes open.
  sys::point_at_null(STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) sys::must("redirect to /dev/null", ::dup2, STDIN_FILENO, stream);
}

// The signal covers a stopped init. The lifeline covers a supervisor that died before it was armed.
void die_with(const protocol::Channel& supervisor) {
  sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  pollfd lifeline{.fd = supervisor.fd(), .events = 0, .revents = 0};
  if (sys::must("check the lifeline", ::poll, &lifeline, 1, 0) != 0) ::_exit(protocol::status_refused);
}

// What the supervisor needs to watch this sandbox, in the order of the Ready message.
std::vector<sys::Fd> open_handles(int proc) {
  std::vector<sys::Fd> handles;
  for (const char* name : {"self/ns/pid", "self/ns/mnt", "self/mounts"}) handles.push_back(sys::open_file(name, O_RDONLY, 0, proc));
  return handles;
}

std::vector<sys::Fd> build_surroundings(const protocol::Plan& plan, Inheritance& inherited) {
  const sys::Fd proc = std::move(inherited.host_proc);
  std::optional<NetworkSetup> network;
  if (plan.network.isolated) network.emplace(plan.network, proc.get());
  map_identity(proc.get(), plan.process.uid, plan.process.gid, plan.process.uid, plan.process.gid);
  build_view(plan.view, std::move(inherited.mounts));
  std::vector<sys::Fd> handles = open_handles(proc.get());
  if (network) std::ranges::move(network->join(), std::back_inserter(handles));
  return handles;
}

void set_up(const protocol::Plan& plan, Inheritance& inherited) {
  close_uninherited(inherited);
  die_with(inherited.supervisor);
  forget_host_strings();
  sys::must("leave the caller's session", ::setsid);
  const std::vector<sys::Fd> handles = build_surroundings(plan, inherited);
  drop_privileges();  // After the view: mounting needs the capabilities.
  sys::must("hide init's memory", ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
  restrict_resources(plan.limits);
  restrict_sockets(plan.process);  // Landlock forbids mounts from here on.
  restrict_syscalls(plan.process.filter);
  inherited.supervisor.send(protocol::Ready{}, sys::numbers_of(handles));
}

}  // namespace

unsigned long clone_flags(const protocol::Plan& plan) { return plan.process.namespaces & ~static_cast<unsigned long>(CLONE_NEWNET); }

int become_sandbox(const protocol::Plan& plan, Inheritance& inherited) {
  try {
    set_up(plan, inherited);
    inherited.supervisor.send(serve(plan, inherited.supervisor, inherited.door));
    return 0;
  } catch (const sys::Error& error) {
    inherited.supervisor.send(protocol::Failure{.message = error.what(), .code = error.code()});
  } catch (const std::exception& error) {
    inherited.supervisor.send(protocol::Failure{.message = std::string("cannot set up the sandbox: ") + error.what()});
  }
  return protocol::status_refused;
}

}  // namespace hutch::sandbox
