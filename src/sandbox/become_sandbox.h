#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

namespace hutch::sandbox {

// What the supervisor hands to the process that it clones.
struct Inheritance {
  ipc::Channel supervisor;
  ipc::Channel spawner;

  std::vector<sys::Fd> mounts;  // By index of step.
  bool skips_host_mounts = false;
  uid_t host_uid = ::geteuid();
  gid_t host_gid = ::getegid();
};

// The namespaces to clone with. The network namespace is made apart.
unsigned long clone_flags(const plan::Plan& plan, const Inheritance& inheritance);

// The whole life of the sandbox's first process. Returns its exit status.
int become_sandbox(const plan::Plan& plan, Inheritance& inherited);

}  // namespace hutch::sandbox
