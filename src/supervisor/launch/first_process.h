#pragma once

#include "config/policy.h"
#include "ipc/channel.h"
#include "plan/plan.h"

namespace hutch::supervisor {

// A sandbox's init while it sets up, on another processor than ours. The calling process must have one thread.
struct FirstProcess {
  sys::Child child;
  ipc::InitChannel channel;
  ipc::SpawnChannel spawner;
  std::optional<sys::SideBySide> side_by_side;
  bool makes_network = false;
};

// One that has the plan in its copy of our memory.
FirstProcess start_first_process(const plan::Plan& plan);

// Making namespaces takes as long as planning, and most plans want the same ones. So init can start first, and be sent
// its plan. Until then it runs nothing and touches no file.
class HeadStart {
 public:
  static HeadStart begin();

  // Has init load its seccomp filter while it waits, if the policy alone settles which.
  void foresee(const config::Policy& policy);
  // Gives init its orders. If that init doesn't suit the plan, it is ended, and there is no result.
  std::optional<FirstProcess> take(const plan::Plan& plan);

 private:
  std::optional<FirstProcess> init_;
  std::optional<plan::SyscallFilter> filter_;
  sys::Fd mount_table_;  // Open since before init copied it, if it does.
};

}  // namespace hutch::supervisor
