#pragma once

#include "plan/network_plan.h"

namespace hutch::sandbox {

struct Network {
  sys::Fd handle;                  // The namespace.
  std::vector<sys::Fd> listeners;  // The plan's, inside.
};

// Moves this process into a new network namespace, which has only its loopback device, and returns that.
sys::Fd enter_new_network();

// Gives such a namespace the plan's addresses, and returns its listeners.
std::vector<sys::Fd> configure_network(int network_namespace, const plan::NetworkPlan& plan);

// Both, for an init that is to join it. It is the slowest step of a launch, so the
// supervisor calls this while init builds the view.
// It belongs to the user namespace of the process `owner_pidfd`, or to ours if that is -1.
Network create_network(const plan::NetworkPlan& plan, int owner_pidfd);

// More listeners in a running sandbox's network namespace, one socket for each.
std::vector<sys::Fd> add_listeners(int network_namespace, const std::vector<plan::Listener>& listeners);

// A TCP socket of a running sandbox's network.
sys::Fd open_socket_inside(int network_namespace, int family);

// For --ask, where a connection can come to any port of a name. From here on, one to a closed port
// gets no answer, so its client tries again in a second. Returns a socket that gets a copy of each try.
sys::Fd set_tripwire(int network_namespace, const plan::NetworkPlan& plan);

}  // namespace hutch::sandbox
