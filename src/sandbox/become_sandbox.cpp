#include "sandbox/become_sandbox.h"

#include <algorithm>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>

#include "sandbox/init.h"

#include "sandbox/privileges.h"
#include "sandbox/view.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::sandbox {
namespace {

void close_uninherited(const Inheritance& inherited) {
  std::vector keep{inherited.supervisor.fd(), inherited.door.fd()};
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
std::vector<sys::Fd> open_handles(int self) {
  std::vector<sys::Fd> handles;
  for (const char* name : {"ns/pid", "ns/mnt", "mounts"}) handles.push_back(sys::open_file(name, O_RDONLY, 0, self));
  return handles;
}

void join_network(const protocol::NetworkPlan& network, const protocol::Channel& supervisor) {
  auto news = supervisor.receive();
  if (!news || news->as<protocol::JoinNetwork>() == nullptr) ::_exit(protocol::status_refused);
  if (network.isolated) sys::must("enter the network namespace", ::setns, news->descriptors.at(0).get(), CLONE_NEWNET);
}

void set_up(const protocol::Plan& plan, Inheritance& inherited) {
  close_uninherited(inherited);
  die_with(inherited.supervisor);
  forget_host_strings();
  sys::must("leave the caller's session", ::setsid);
  sys::Fd self = sys::open_file("/proc/self", O_PATH);
  map_identity(self.get(), plan.process.uid, plan.process.gid, plan.process.uid, plan.process.gid);
  build_view(plan.view, std::move(inherited.mounts));
  const std::vector<sys::Fd> handles = open_handles(self.get());
  self.reset();
  join_network(plan.network, inherited.supervisor);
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
