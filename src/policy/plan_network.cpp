#include <algorithm>

#include "policy/planning.h"
#include "policy/quantities.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::policy {
namespace {

using protocol::HostRule;
using protocol::Listener;
using sys::Address;

constexpr size_t max_listeners = 200;

HostRule parse_rule(const Setting& setting) {
  auto rule = HostRule::parse(sys::trim(setting.value));
  if (!rule) {
    refuse_value(setting,
                 "HOST[:PORT], where HOST is an ASCII name, *.suffix, * or an address, with no scheme or path");
  }
  rule->origin = setting.origin;
  return *rule;
}

void add_allow_rule(Planning& planning, const Setting& setting) {
  protocol::HostRules& rules = planning.plan.network.rules;
  HostRule rule = parse_rule(setting);
  const auto cancels = [&](const HostRule& deny) {
    return deny.covers(rule.host) && (deny.port == 0 || deny.port == rule.port);
  };
  if (std::ranges::any_of(rules.deny, cancels)) return;
  planning.policy.check_permitted("network", setting, ", or add --deny '*' to keep only relays");
  if (rule.host == "localhost") refuse_value(setting, "another host; reach the host's localhost with --host-port PORT");
  if (const auto address = Address::parse(rule.host)) {
    if (protocol::scope_of(*address) == protocol::Scope::unreachable)
      refuse_value(setting, "an address that is not link-local, metadata or multicast");
    if (address->has_prefix(Address::v4(protocol::gateway_address), 96 + protocol::stub_range_bits)) {
      refuse_value(
          setting,
          "an address outside 198.18.0.0/15, which stands for names inside; allow a name, with --allow-address");
    }
  }
  rules.allow.push_back(std::move(rule));
}

void add_listener(Planning& planning, const Listener& listener) {
  auto& listeners = planning.plan.network.listeners;
  const auto same_place = [&](const Listener& other) {
    return other.on_host() == listener.on_host() && other.address == listener.address && other.port == listener.port &&
           other.role != Listener::Role::dns_udp;
  };
  const auto taken = std::ranges::find_if(listeners, same_place);
  if (taken != listeners.end() && listener.on_host() && taken->target != listener.target) {
    throw sys::Error("host port " + std::to_string(listener.port) +
                     " is published twice; give each its own with HOST_PORT:PORT");
  }
  if (taken == listeners.end()) listeners.push_back(listener);
  if (listeners.size() > max_listeners) {
    throw sys::Error("over " + std::to_string(max_listeners) +
                     " ports and literal addresses are granted; allow names instead");
  }
}

void plan_ports(Planning& planning) {
  const Address loopback = Address::v4(protocol::loopback_address);
  std::vector<uint16_t> host_ports;
  for (const auto& setting : planning.policy.list("network.host_ports")) {
    planning.policy.check_permitted("network", setting);
    const uint16_t port = host_ports.emplace_back(parse_port(setting, setting.value));
    if (port >= protocol::first_relay_port && port < protocol::first_relay_port + planning.policy.relays.size()) {
      refuse_value(setting, "a port that no relay uses inside");
    }
    add_listener(planning, {.role = Listener::Role::host_port, .address = loopback, .port = port});
  }
  for (const auto& setting : planning.policy.list("network.publish")) {
    planning.policy.check_permitted("network", setting);
    const size_t colon = setting.value.find(':');
    const uint16_t inside = parse_port(setting, std::string_view(setting.value).substr(colon + 1));
    if (std::ranges::count(host_ports, inside) > 0)
      refuse_value(setting, "a port that --host-port does not take inside");
    add_listener(planning, {.role = Listener::Role::publish,
                            .address = loopback,
                            .port = parse_port(setting, std::string_view(setting.value).substr(0, colon)),
                            .target = inside});
  }
}

void plan_proxy(Planning& planning) {
  const Address gateway = Address::v4(protocol::gateway_address);
  add_listener(planning, {.role = Listener::Role::proxy, .address = gateway, .port = protocol::proxy_port});
  const std::string url = "http://" + gateway.text() + ":" + std::to_string(protocol::proxy_port);
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"})
    planning.set_variable(name, url, "the network grants");
  for (const char* name : {"NO_PROXY", "no_proxy"})
    planning.set_variable(name, "localhost,127.0.0.1,::1", "the network grants");
  const protocol::HostRules& rules = planning.plan.network.rules;
  for (const auto& rule : rules.allow) {
    const auto address = Address::parse(rule.host);
    for (const uint16_t port : address ? rules.ports_of(rule.host) : std::vector<uint16_t>{}) {
      add_listener(planning, {.role = Listener::Role::direct, .address = address.value_or(Address{}), .port = port});
    }
  }
}

void plan_host_network(Planning& planning, const Setting& asker) {
  planning.policy.check_permitted("network", asker);
  planning.plan.network.isolated = false;
  for (const char* key : {"network.deny", "network.log", "network.publish"}) {
    for (const auto& setting : planning.policy.list(key)) {
      throw sys::Error(setting.origin + " sets " + key + ", which needs the network isolation that " + asker.origin +
                       " turns off; drop one of them");
    }
  }
  for (const auto& setting : planning.policy.list("network.allow")) parse_rule(setting);
}

}  // namespace

void plan_network(Planning& planning) {
  if (const auto asker = planning.policy.enabled("network.host")) {
    plan_host_network(planning, *asker);
    return;
  }
  protocol::NetworkPlan& network = planning.plan.network;
  for (const auto& setting : planning.policy.list("network.deny")) network.rules.deny.push_back(parse_rule(setting));
  for (const auto& setting : planning.policy.list("network.allow")) add_allow_rule(planning, setting);
  for (const auto& setting : planning.policy.list("network.allow_addresses")) {
    const auto range = protocol::AddressRange::parse(sys::trim(setting.value));
    if (!range) refuse_value(setting, "a range such as 10.0.0.0/8");
    network.rules.addresses.push_back(*range);
  }
  // Without a resolv.conf to cover, resolvers ask the loopback address.
  const bool has_resolv_conf = sys::try_lstat("/etc/resolv.conf").has_value();
  const Address resolver = Address::v4(has_resolv_conf ? protocol::gateway_address : protocol::loopback_address);
  network.listeners = {{.role = Listener::Role::dns_udp, .address = resolver, .port = 53}};
  if (!network.rules.allow.empty())
    add_listener(planning, {.role = Listener::Role::dns_tcp, .address = resolver, .port = 53});
  plan_ports(planning);
  if (!network.rules.allow.empty()) plan_proxy(planning);
}

}  // namespace hutch::policy
