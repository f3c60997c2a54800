#include "planner/network/network.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::planner {
namespace {

using config::Feature;
using plan::Listener;
using rules::HostRule;
using sys::Address;
using Role = Listener::Role;

constexpr size_t max_listeners = 200;

[[noreturn]] void refuse(const std::string& value, const Origin& origin, std::string_view expected) {
  throw sys::Error(sys::format("cannot use '{}' for {}: expected {}", value, origin.text, expected));
}

std::string denied_by(const HostRule& deny) {
  return sys::format("the rule {} (from {}) denies it; drop one of them", deny.text(), deny.origin);
}

void check_allow_rule(const HostRule& rule, const Origin& origin, const Policy& policy) {
  policy.check_permitted(Feature::network, origin, ", or add --deny '*' to keep only relays");
  if (rule.host == "localhost")
    refuse(rule.text(), origin, "another host; reach the host's localhost with --host-port PORT");
  const auto address = Address::parse(rule.host);
  if (!address) return;
  if (rules::scope_of(*address) == rules::AddressScope::unreachable)
    refuse(rule.text(), origin, "an address that is not link-local, metadata or multicast");
  const rules::AddressRange own{Address::v4(plan::gateway_address - 1), 96 + plan::stub_range_bits};
  for (const auto& range : {own, policy.network.stub_range.value_or(own)}) {
    if (range.contains(*address)) {
      refuse(rule.text(), origin,
             sys::format("an address outside {}, which stands for names inside; allow a name, with --allow-address",
                         range.text()));
    }
  }
}

rules::HostRules plan_rules(const Policy& policy, Notes& notes) {
  rules::HostRules rules;
  for (const auto& deny : policy.network.deny) rules.deny.push_back(deny.value);
  for (const auto& [rule, origin] : policy.network.allow) {
    if (const HostRule* deny = rules.denying_rule(rule.host, rule.port)) {
      notes.no_effect(origin, rule.text(), denied_by(*deny));
    } else {
      check_allow_rule(rule, origin, policy);
      rules.allow.push_back(rule);
    }
  }
  for (const auto& [range, origin] : policy.network.addresses) {
    rules.addresses.push_back(range);
    const bool may_intercept =
        policy.lending.git_asker() || policy.packages.asker() ||
        std::ranges::any_of(policy.network.relays, [](const auto& relay) { return relay.value.intercepts; });
    if (rules.allow.empty() && policy.asks != true && !may_intercept)
      notes.no_effect(origin, range.text(), "no host is allowed; add --allow HOST");
  }
  return rules;
}

void add_listener(std::vector<Listener>& listeners, const Listener& listener) {
  const auto taken = std::ranges::find_if(listeners, [&](const Listener& other) {
    return other.on_host() == listener.on_host() && other.address == listener.address && other.port == listener.port &&
           other.role != Role::dns_udp && (listener.port != 0 || other.target == listener.target);
  });
  if (taken != listeners.end() && listener.on_host() && taken->target != listener.target) {
    throw sys::Error(
        sys::format("host port {} is published twice; give each its own with HOST_PORT:PORT", listener.port));
  }
  if (taken == listeners.end()) listeners.push_back(listener);
  if (listeners.size() > max_listeners) {
    throw sys::Error(
        sys::format("over {} ports and literal addresses are granted; allow names instead", max_listeners));
  }
}

// A port of the host's loopback goes by any of its names, so a rule against one of them closes it.
bool is_open(uint16_t host_port, const Origin& origin, const rules::HostRules& rules, Notes& notes) {
  for (const char* name : {"localhost", "127.0.0.1", "::1"}) {
    if (const HostRule* deny = rules.denying_rule(name, host_port)) {
      notes.no_effect(origin, std::to_string(host_port), denied_by(*deny));
      return false;
    }
  }
  return true;
}

void add_ports(const Policy& policy, plan::NetworkPlan& network, Notes& notes) {
  const Address loopback = Address::v4(plan::loopback_address);
  const auto& host_ports = policy.network.host_ports;
  const auto is_host_port = [&](uint16_t port) {
    return std::ranges::count(host_ports, port, &config::Asked<uint16_t>::value) > 0;
  };
  for (const auto& [port, origin] : host_ports) {
    if (!is_open(port, origin, network.rules, notes)) continue;
    policy.check_permitted(Feature::network, origin);
    const bool lends = policy.lending.git_asker() || policy.lending.sign || !policy.lending.ssh_keys.empty();
    if ((port >= plan::first_relay_port && port < plan::first_relay_port + policy.network.relays.size()) ||
        (lends && (port == plan::helper_port || port == plan::lfs_port)))
      refuse(std::to_string(port), origin, "a port that no relay uses inside");
    add_listener(network.listeners, {.role = Role::host_port, .address = loopback, .port = port});
  }
  for (const auto& [ports, origin] : policy.network.publish) {
    if (!is_open(ports.host_port, origin, network.rules, notes)) continue;
    policy.check_permitted(Feature::network, origin);
    if (is_host_port(ports.port))
      refuse(std::to_string(ports.port), origin, "a port that --host-port does not take inside");
    add_listener(network.listeners,
                 {.role = Role::publish, .address = loopback, .port = ports.host_port, .target = ports.port});
  }
  for (const auto& [port, origin] : policy.network.callback_ports) {
    const uint16_t wanted = port;
    const auto has_it = [&](const Listener& listener) { return listener.port == wanted; };
    const Origin& asker = origin;
    const auto logs_in = [&](const auto& relay) { return relay.origin == asker && !relay.value.login_command.empty(); };
    if (policy.lending.new_login.empty() && std::ranges::any_of(policy.network.relays, logs_in)) {
      notes.skipped.push_back({sys::format("port {}", port), "it is published only during `hutch login`", origin});
    } else if (const Origin* forbidder = policy.forbidder_of(Feature::network)) {
      notes.no_effect(origin, std::to_string(port), forbidder->text + " forbids network");
    } else if (is_open(port, origin, network.rules, notes) && std::ranges::none_of(network.listeners, has_it) &&
               std::ranges::count(network.callback_ports, port) == 0) {
      network.callback_ports.push_back(port);
    }
  }
}

void add_proxy(plan::NetworkPlan& network) {
  add_listener(network.listeners,
               {.role = Role::proxy, .address = Address::v4(plan::gateway_address), .port = plan::proxy_port});
  for (const auto& rule : network.rules.allow) {
    const auto address = Address::parse(rule.host);
    for (const uint16_t port : address ? network.rules.ports_of(rule.host) : std::vector<uint16_t>{})
      add_listener(network.listeners, {.role = Role::direct, .address = address.value_or(Address{}), .port = port});
  }
}

// `localhost` is ::1 too, and some clients try only the first address.
void add_ipv6_twins(std::vector<Listener>& listeners, const Facts& facts) {
  for (size_t i = 0; i < listeners.size() && listeners.size() < max_listeners; ++i) {
    if (listeners[i].role == Role::host_port && listeners[i].address.is_v4() &&
        facts.files.exists("/proc/sys/net/ipv6")) {
      add_listener(listeners,
                   {.role = Role::host_port, .address = Address::parse("::1").value(), .port = listeners[i].port});
    }
  }
}

void check_host_network(const Policy& policy, const Origin& asker, Notes& notes) {
  policy.check_permitted(Feature::network, asker);
  const Policy::Network& asked = policy.network;
  const auto conflict = [&](const Origin& origin, std::string_view key) {
    return sys::Error(sys::format("{} sets {}, which needs the network isolation that {} turns off; drop one of them",
                                  origin.text, key, asker.text));
  };
  if (!asked.deny.empty()) throw conflict(asked.deny[0].origin, "network.deny");
  if (asked.log) throw conflict(asked.log->origin, "network.log");
  if (!asked.publish.empty()) throw conflict(asked.publish[0].origin, "network.publish");
  if (policy.packages.before) throw conflict(policy.packages.before->origin, "network.packages_before");
  if (policy.packages.wanted) throw conflict(*policy.packages.wanted, "network.packages");
  const std::string reason = asker.text + " opens everything; drop one of them";
  for (const auto& [rule, origin] : asked.allow) notes.no_effect(origin, rule.text(), reason);
  for (const auto& [range, origin] : asked.addresses) notes.no_effect(origin, range.text(), reason);
  for (const auto& [port, origin] : asked.host_ports) notes.no_effect(origin, std::to_string(port), reason);
}

}  // namespace

plan::NetworkPlan plan_network(const Policy& policy, const Facts& facts, Notes& notes) {
  if (policy.network.host) {
    check_host_network(policy, *policy.network.host, notes);
    return {.isolated = false};
  }
  plan::NetworkPlan network{.rules = plan_rules(policy, notes), .host_name = sys::lowercase(facts.host_name)};
  network.quiet = policy.network.quiet;
  const bool denies_all =
      std::ranges::any_of(network.rules.deny, [](const HostRule& rule) { return rule.text() == "*"; });
  if (policy.asks == true && policy.forbidder_of(Feature::network) == nullptr && !denies_all)
    network.hold = policy.ask_timeout ? policy.ask_timeout->value : plan::Asking::longest_wait;
  const bool has_proxy = !network.rules.allow.empty() || network.asks();
  if (const auto& range = policy.network.stub_range) network.first_name_address = range->network.plus(1);
  // Without a resolv.conf to cover, resolvers ask the loopback address.
  const bool has_resolv_conf = facts.files.inspect(facts.files.resolve("/etc").path / "resolv.conf").error == 0;
  const Address resolver = Address::v4(has_resolv_conf ? plan::gateway_address : plan::loopback_address);
  network.listeners = {{.role = Role::dns_udp, .address = resolver, .port = 53}};
  if (has_proxy) add_listener(network.listeners, {.role = Role::dns_tcp, .address = resolver, .port = 53});
  add_ports(policy, network, notes);
  if (has_proxy) add_proxy(network);
  add_ipv6_twins(network.listeners, facts);
  return network;
}

void open_to_names(plan::NetworkPlan& network) {
  add_listener(network.listeners, {.role = Role::dns_tcp, .address = network.listeners.at(0).address, .port = 53});
  add_proxy(network);
}

std::vector<plan::Variable> proxy_variables(const plan::NetworkPlan& network) {
  if (!network.has_proxy()) return {};
  const Origin origin = Origin::hutch("the network grants");
  const std::string gateway = Address::v4(plan::gateway_address).text();
  // Clients read a name here as a whole domain, so the proxy itself turns back the host's name, and the other
  // addresses.
  const std::string own = "localhost,127.0.0.1,::1,0.0.0.0";
  std::vector<plan::Variable> variables;
  for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"}) {
    variables.push_back(
        {.name = name, .value = sys::format("http://{}:{}", gateway, plan::proxy_port), .origin = origin});
  }
  for (const char* name : {"NO_PROXY", "no_proxy"}) variables.push_back({.name = name, .value = own, .origin = origin});
  return variables;
}

}  // namespace hutch::planner
