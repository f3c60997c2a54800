#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

namespace hutch::sandbox {

// What the supervisor hands to the process that it clones.
struct Inheritance {
  ipc::InitChannel supervisor;
  ipc::SpawnChannel spawner;

  std::vector<sys::Fd> mounts;  // By index of step.
  bool skips_host_mounts = false;
  plan::SyscallFilter loaded_filter = plan::SyscallFilter::none;
  uid_t host_uid = ::geteuid();
  gid_t host_gid = ::getegid();
};

// The namespaces to clone with. The network namespace is made apart.
unsigned long clone_flags(const plan::Plan& plan, const Inheritance& inheritance);

// The whole life of the sandbox's first process. Returns its exit status.
int become_sandbox(const plan::Plan& plan, Inheritance& inherited);

// The same for one that starts before there is a plan, cloned with `early_namespaces`. It makes the other namespaces,
// sends Proceed with the network's, and waits for Orders. LoadFilter may come before them.
constexpr unsigned long early_namespaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWUTS | CLONE_NEWCGROUP;
int become_sandbox_early(Inheritance& inherited);
// True if what it does unasked is just what the plan says.
bool suits_early_start(const plan::Plan& plan);

}  // namespace hutch::sandbox
