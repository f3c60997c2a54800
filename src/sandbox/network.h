#pragma once

#include "plan/network_plan.h"

namespace hutch::sandbox {

struct Network {
  sys::Fd handle;                  // The namespace.
  std::vector<sys::Fd> listeners;  // The plan's, inside.
};

// Makes the network namespace for init to join. It is the slowest step of a launch, so the
// supervisor calls this while init builds the view.
// It belongs to the user namespace of the process `owner_pidfd`, or to ours if that is -1.
Network create_network(const plan::NetworkPlan& plan, int owner_pidfd);

}  // namespace hutch::sandbox
