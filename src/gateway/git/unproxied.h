#pragma once

#include "plan/network_plan.h"

namespace hutch::gateway {

// Whether the gateway answers in the server's place on a connection that did not come by the proxy.
// Containers have no proxy, and can't be told from other clients if they share the sandbox's network. So beside them,
// such a connection to a git host or to GitHub's API gets no credentials, and is judged as one to any other host.
bool intercepts_unproxied(const plan::NetworkPlan& plan, const std::string& host, uint16_t port);

}  // namespace hutch::gateway
