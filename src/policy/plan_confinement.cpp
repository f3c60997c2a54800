#include <sched.h>

#include "policy/planning.h"
#include "sys/landlock.h"

namespace hutch::policy {
namespace {

void plan_landlock(Planning& planning, bool nested) {
  protocol::ProcessPlan& process = planning.plan.process;
  const std::string exposed = "a host socket under a granted path can be dialled";
  if (nested) {
    planning.note_unenforced("host-sockets", exposed + ", because Landlock's file rules exclude nested sandboxes",
                             "check with `hutch audit`, or drop --nested");
  } else if ((sys::landlock::supported_rights() & sys::landlock::resolve_unix) == 0) {
    planning.note_unenforced("host-sockets", exposed + ", because this kernel lacks Landlock ABI 9",
                             "check with `hutch audit`, or upgrade the kernel");
  } else {
    process.block_host_sockets = true;
  }
  if (planning.plan.network.isolated) {
    if (!process.block_host_sockets && sys::landlock::supported_rights() == 0) {
      planning.note_unenforced(
          "gateway-files",
          "the network helper has a seccomp filter but can open your files, because this kernel lacks Landlock",
          "enable Landlock");
    }
    return;
  }
  process.block_abstract_sockets = sys::landlock::supported_scopes() != 0;
  if (!process.block_abstract_sockets) {
    planning.note_unenforced(
        "abstract-sockets",
        "the host's abstract sockets, such as X11's, can be dialled, because this kernel lacks Landlock ABI 6",
        "drop --host-network, or upgrade the kernel");
  }
}

}  // namespace

void plan_confinement(Planning& planning) {
  protocol::Plan& plan = planning.plan;
  protocol::ProcessPlan& process = plan.process;
  process.uid = planning.caller.uid;
  process.gid = planning.caller.gid;
  process.namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
  if (plan.network.isolated) process.namespaces |= CLONE_NEWNET;
  for (const auto& step : plan.view.steps) {
    if (step.label == "socket") process.sockets.push_back(step.target);
  }
  const auto nested = planning.policy.enabled("process.nested");
  process.filter = nested ? protocol::SyscallFilter::nested : protocol::SyscallFilter::standard;
  if (nested) {
    planning.policy.check_permitted("nested", *nested);
    if (!plan.guards.empty() && plan.project_mode != "draft") {
      planning.note_unenforced(
          "protected-renames",
          "from a nested namespace a protected file can be renamed away; hutch protects its replacement "
          "within a second and reports the change",
          "--draft, or drop --nested");
    }
  }
  plan_landlock(planning, nested.has_value());
}

}  // namespace hutch::policy
