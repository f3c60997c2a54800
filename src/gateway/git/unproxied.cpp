#include "gateway/git/unproxied.h"

namespace hutch::gateway {

bool intercepts_unproxied(const plan::NetworkPlan& plan, const std::string& host, uint16_t port) {
  if (!plan.lending.needs_proxy) return plan.intercepts(host, port);
  // Whatever else is intercepted there still is.
  plan::NetworkPlan others = plan;
  others.lending.remotes.clear();
  std::erase_if(others.relays, [](const plan::Relay& relay) { return relay.is_github; });
  return others.intercepts(host, port);
}

}  // namespace hutch::gateway
