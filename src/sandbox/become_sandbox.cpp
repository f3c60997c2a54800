#include "sandbox/become_sandbox.h"

#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>

#include <algorithm>

#include "sandbox/direct.h"
#include "sandbox/guest_setup.h"
#include "sandbox/init.h"
#include "sandbox/network.h"
#include "sandbox/podman.h"
#include "sandbox/privileges.h"
#include "sandbox/sparse_namespace.h"
#include "sandbox/view.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"

namespace hutch::sandbox {
namespace {

// The signal covers a stopped init. The lifeline covers a supervisor that died before it was armed.
void die_with(const ipc::InitChannel& supervisor) {
  sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  pollfd lifeline{.fd = supervisor.fd(), .events = 0, .revents = 0};
  if (sys::must("check the lifeline", ::poll, &lifeline, 1, 0) != 0) ::_exit(plan::status_refused);
}

// Nothing of the caller's may stay within the command's reach: descriptors, strings, or its terminal's session.
void part_from_caller(const Inheritance& inherited) {
  std::vector keep = sys::numbers_of(inherited.mounts);
  keep.insert(keep.end(), {inherited.supervisor.fd(), inherited.spawner.fd()});
  sys::close_others(std::move(keep));
  // Commands bring their own streams; holding the caller's would keep its pipes open.
  sys::point_at_null(STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    sys::must("redirect to /dev/null", ::dup2, STDIN_FILENO, stream);
  die_with(inherited.supervisor);
  forget_host_strings();
  sys::must("leave the caller's session", ::setsid);
}

// Waits until the supervisor has done its next part, and joins the network namespace if that was it.
void proceed_with(const ipc::InitChannel& supervisor) {
  auto news = supervisor.receive();
  if (!news || news->as<ipc::Proceed>() == nullptr) ::_exit(plan::status_refused);
  for (const auto& network : news->descriptors)
    sys::must("enter the network namespace", ::setns, network.get(), CLONE_NEWNET);
}

bool is_mapped_by_caller(const plan::Plan& plan) { return plan.direct && plan.direct->ids_mapped_by_caller; }

void take_ids(const plan::Plan& plan, const Inheritance& inherited, int self) {
  if (plan.containers || plan.process.other_ids || is_mapped_by_caller(plan)) {
    proceed_with(inherited.supervisor);
  } else if ((plan.process.namespaces & CLONE_NEWUSER) != 0) {
    sys::map_identity(self, plan.process.uid, plan.process.gid, inherited.host_uid, inherited.host_gid);
  } else {
    // Only a new user namespace stops our mounts from spreading to the host by itself.
    sys::restrict_mount(sys::open_file("/", O_PATH).get(), 0, true, "/", MS_SLAVE);
  }
}

// Returns the folder that has the view's copies, if any.
sys::Fd enter_view_and_network(const plan::Plan& plan, Inheritance& inherited, sys::Fd& self) {
  const bool writes_to_proc_later =
      plan.containers || (plan.direct && (plan.direct->disable_user_namespaces || !plan.direct->exec_label.empty()));
  if (writes_to_proc_later) {
    // The view may cover the host's /proc, or make it read-only.
    self = sys::open_file("self", O_PATH, 0, sys::clone_tree(sys::open_file("/proc", O_PATH).get(), "/proc").get());
  }
  const bool is_sparse = inherited.skips_host_mounts && enter_sparse_namespace(plan.view, inherited.mounts);
  // Nothing needs the host's /proc any more, so the scratch space can cover it, or a part of it.
  sys::Fd copies = build_view(plan.view, std::move(inherited.mounts), is_sparse ? "/sys" : "/proc");
  if (plan.containers) {
    lock_view(plan.containers->ids, self.get());
    inherited.supervisor.send(ipc::Proceed{});  // The network must belong to this namespace.
  }
  if (!is_mapped_by_caller(plan)) proceed_with(inherited.supervisor);
  return copies;
}

// The engine stays behind as root; init and its commands become the caller again, one level down.
ipc::InitChannel leave_podman_behind(const plan::Plan& plan, const plan::ContainersPlan& engine, int self) {
  ipc::InitChannel engine_init = start_podman(engine, plan.image.has_value());
  if (plan.process.other_ids) {
    nest_all_ids(*plan.process.other_ids, self);
  } else {
    sys::must({"create namespaces", sys::Fault::namespaces}, ::unshare, CLONE_NEWUSER);
    sys::map_identity(self, plan.process.uid, plan.process.gid, 0, 0);
  }
  return engine_init;
}

// The supervisor can't open these itself once init is not dumpable. Its part then goes on beside the rest of ours.
// `self` leads to the host's /proc, so it ends here.
void hand_over_view(const ipc::InitChannel& supervisor, sys::Fd self, sys::Fd copies) {
  std::vector<sys::Fd> handles;
  for (const char* name : {"ns/pid", "ns/mnt", "mounts"})
    handles.push_back(sys::open_file(name, O_RDONLY, 0, self.get()));
  handles.push_back(sys::open_file("/", O_PATH));
  if (copies) handles.push_back(std::move(copies));
  self.reset();
  supervisor.send(ipc::Proceed{}, sys::numbers_of(handles));
}

// After the capabilities are gone, which mounting needed.
int confine_and_serve(const plan::Plan& plan, const Inheritance& inherited, const ipc::InitChannel& engine) {
  sys::must("hide init's memory", ::prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);  // After the drop, which could reset it.
  restrict_sockets(plan.process);  // Needs no_new_privs from the drop. Landlock forbids mounts from here on.
  if (plan.process.filter != inherited.loaded_filter) restrict_syscalls(plan.process.filter);
  sys::Fd traps = divert_syscalls(plan.process);  // Last, since nobody answers a trap yet.
  inherited.supervisor.send(ipc::Ready{}, traps ? std::vector{traps.get()} : std::vector<int>{});
  traps.reset();
  inherited.supervisor.send(serve(plan, inherited.supervisor, inherited.spawner, engine));
  return 0;
}

plan::Plan await_orders(Inheritance& inherited) {
  auto news = inherited.supervisor.receive();
  if (const auto* early = news ? news->as<ipc::LoadFilter>() : nullptr) {
    restrict_syscalls(early->filter);
    inherited.loaded_filter = early->filter;
    news = inherited.supervisor.receive();
  }
  auto* orders = news ? std::get_if<ipc::Orders>(&news->message) : nullptr;
  if (orders == nullptr) ::_exit(plan::status_refused);
  if (inherited.skips_host_mounts && !orders->skips_host_mounts)
    sys::must({"create namespaces", sys::Fault::namespaces}, ::unshare, CLONE_NEWNS);
  inherited.skips_host_mounts &= orders->skips_host_mounts;
  inherited.mounts.resize(orders->view.steps.size());
  return {.view = std::move(orders->view), .process = std::move(orders->process), .limits = std::move(orders->limits)};
}

// What nearly every plan asks for, while the supervisor makes this one.
plan::Plan work_ahead(Inheritance& inherited, int self) {
  sys::map_identity(self, inherited.host_uid, inherited.host_gid, inherited.host_uid, inherited.host_gid);
  inherited.supervisor.send(ipc::Proceed{}, {enter_new_network().get()});
  sys::must({"create namespaces", sys::Fault::namespaces}, ::unshare,
            CLONE_NEWIPC | (inherited.skips_host_mounts ? 0 : CLONE_NEWNS));
  bound_capabilities();
  return await_orders(inherited);
}

// The one order in which a supervised sandbox gives up its rights. `known` is null under a head start.
int run_supervised(const plan::Plan* known, Inheritance& inherited) {
  part_from_caller(inherited);  // First, so that no later failure leaves a process that outlives hutch.
  sys::Fd self = sys::open_file("/proc/self", O_PATH);  // Before the view covers the host's /proc.
  plan::Plan plan = known != nullptr ? *known : work_ahead(inherited, self.get());
  if (known != nullptr) take_ids(plan, inherited, self.get());
  sys::Fd copies = enter_view_and_network(plan, inherited, self);
  restrict_resources(plan.limits);  // Before the engine starts, so that the limits bind it too.
  const ipc::InitChannel engine =
      plan.containers ? leave_podman_behind(plan, *plan.containers, self.get()) : ipc::InitChannel();
  hand_over_view(inherited.supervisor, std::move(self), std::move(copies));
  if (plan.process.is_root) {
    keep_only_roots_privileges();
  } else {
    if (known != nullptr) bound_capabilities();
    shed_capabilities();
  }
  const sys::Fd guest_namespace = make_guest_namespace(plan.process);
  if (guest_namespace) plan.process.guest_namespace = guest_namespace.get();
  return confine_and_serve(plan, inherited, engine);
}

int run_unsupervised(const plan::Plan& plan, const plan::DirectCommand& command, Inheritance& inherited) {
  for (const int fd : command.close_fds) ::close(fd);
  if (command.die_with_parent) die_with(inherited.supervisor);
  sys::Fd self = sys::open_file("/proc/self", O_PATH);
  take_ids(plan, inherited, self.get());
  enter_view_and_network(plan, inherited, self);
  settle_namespaces(plan, self.get());
  drop_privileges(command.capabilities);
  return run_direct(command, inherited.supervisor, std::move(self));
}

int reporting_failure(const ipc::InitChannel& supervisor, const std::function<int()>& life) {
  try {
    return life();
  } catch (const sys::Error& error) {
    supervisor.send(ipc::Failure::of(error));
  } catch (const std::exception& error) {
    supervisor.send(ipc::Failure{.message = std::string("cannot set up the sandbox: ") + error.what()});
  }
  return plan::status_refused;
}

}  // namespace

unsigned long clone_flags(const plan::Plan& plan, const Inheritance& inheritance) {
  const unsigned long later = CLONE_NEWNET | (inheritance.skips_host_mounts ? CLONE_NEWNS : 0);
  return plan.process.namespaces & ~later;
}

int become_sandbox(const plan::Plan& plan, Inheritance& inherited) {
  return reporting_failure(inherited.supervisor, [&] {
    return plan.direct ? run_unsupervised(plan, *plan.direct, inherited) : run_supervised(&plan, inherited);
  });
}

int become_sandbox_early(Inheritance& inherited) {
  return reporting_failure(inherited.supervisor, [&] { return run_supervised(nullptr, inherited); });
}

bool suits_early_start(const plan::Plan& plan) {
  const plan::ProcessPlan& process = plan.process;
  return process.namespaces == (early_namespaces | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWNS) &&
         process.uid == ::geteuid() && process.gid == ::getegid() && !process.is_root && !process.other_ids &&
         !plan.containers && !plan.direct && std::ranges::none_of(plan.view.steps, &plan::MountStep::disowned);
}

}  // namespace hutch::sandbox
