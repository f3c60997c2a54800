#pragma once

#include "protocol/network_plan.h"

namespace hutch::sandbox {

struct Network {
  sys::Fd handle;                  // The namespace.
  std::vector<sys::Fd> listeners;  // The plan's, inside.
};

// Makes the network namespace for init to join. It is the slowest step of a launch, so the
// supervisor calls this while init builds the view.
Network create_network(const protocol::NetworkPlan& plan, int init_pidfd);

// `socket` is any socket of the namespace.
void bring_up_loopback(int socket);

}  // namespace hutch::sandbox
