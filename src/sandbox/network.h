#pragma once

#include <exception>
#include <thread>

#include "protocol/network_plan.h"

namespace hutch::sandbox {

void bring_up_loopback();

// Configures the calling thread's new network namespace, and returns the plan's listeners inside.
// `proc` is any writable /proc.
std::vector<sys::Fd> configure_network(const protocol::NetworkPlan& network, int proc);

// Makes the network namespace on another processor while the caller builds the view: it is the
// slowest step of a launch.
class NetworkSetup {
 public:
  NetworkSetup(const protocol::NetworkPlan& network, int proc);

  // Moves the caller into the namespace, and returns the listeners.
  std::vector<sys::Fd> join();

 private:
  sys::Fd namespace_;
  std::vector<sys::Fd> listeners_;
  std::exception_ptr failure_;
  std::jthread worker_;
};

}  // namespace hutch::sandbox
