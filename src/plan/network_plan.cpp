#include "plan/network_plan.h"

#include <algorithm>

namespace hutch::plan {

bool Lending::has_ssh_remote() const { return std::ranges::any_of(remotes, &GitRemote::uses_ssh); }

const Secret* Relay::secret_of(std::string_view extra) const {
  if (extra.empty()) return &secret;
  const auto found = std::ranges::find(extras, extra, &Extra::header);
  return found == extras.end() ? nullptr : &found->secret;
}

std::vector<rules::HostPort> NetworkPlan::intercepted() const {
  std::vector<rules::HostPort> places;
  for (const auto& relay : relays) {
    if (relay.intercepts) places.push_back({relay.host, relay.port});
  }
  for (const auto& remote : lending.remotes) {
    if (!remote.uses_ssh && !remote.is_lent_live) places.push_back({remote.host, remote.port});
  }
  return places;
}

bool NetworkPlan::intercepts(const std::string& host, uint16_t port) const {
  return std::ranges::any_of(intercepted(), [&](const rules::HostPort& place) {
    return place.host == host && (port == 0 || place.port == port);
  });
}

void NetworkPlan::listen_inside(Listener::Role role, uint16_t port) {
  const Listener listener{.role = role, .address = sys::Address::v4(loopback_address), .port = port};
  if (std::ranges::count(listeners, listener) == 0)
    listeners.insert(std::ranges::find_if(listeners, &Listener::on_host), listener);
}

bool NetworkPlan::opens(const Endpoint& server) const {
  const auto is_its_port = [&](const Listener& listener) {
    return listener.role == Listener::Role::host_port && listener.port == server.port;
  };
  return !rules.check_host(server.host, server.port) ||
         (server.is_localhost() && std::ranges::any_of(listeners, is_its_port));
}

std::vector<Published> NetworkPlan::published() const {
  std::vector<Published> ports;
  for (const auto& listener : listeners) {
    if (listener.on_host()) ports.push_back({listener.target, listener.port});
  }
  return ports;
}

bool NetworkPlan::has_proxy() const {
  return std::ranges::count(listeners, Listener::Role::proxy, &Listener::role) > 0;
}

}  // namespace hutch::plan
