#pragma once

#include <chrono>

#include "plan/editor.h"
#include "plan/grant.h"
#include "plan/lending.h"
#include "plan/mcp.h"
#include "plan/origin.h"
#include "plan/packages.h"
#include "plan/relay.h"
#include "rules/host_rules.h"
#include "sys/path.h"
#include "sys/text.h"

namespace hutch::plan {

// All of 198.18.0.0/15 is local inside. The gateway has its first address; names get the rest.
constexpr uint32_t gateway_address = 0xC6120001;
constexpr unsigned stub_range_bits = 15;
constexpr unsigned named_range_bits = 20;  // Of a range that a profile chooses for names instead.
constexpr uint32_t loopback_address = 0x7F000001;

// Under --ask, only sockets with this mark can answer from a name's address.
constexpr uint32_t gateway_mark = 1;
// Above the ephemeral range, and far from the ports that programs pick for themselves.
constexpr uint16_t proxy_port = 61080;
constexpr uint16_t first_relay_port = 61081;

// A socket that the gateway serves.
struct Listener {
  enum class Role : uint8_t {
    dns_udp,
    dns_tcp,
    proxy,
    direct,
    host_port,
    relay,
    publish,
    helper,
    lfs,
    mcp,
    ide,
    registry
  };
  Role role = Role::proxy;
  sys::Address address;
  uint16_t port = 0;    // For `publish`, 0 until the supervisor has chosen one.
  uint16_t target = 0;  // The port inside for `publish`; the index of the relay for `relay`.

  [[nodiscard]] bool on_host() const { return role == Role::publish; }
  bool operator==(const Listener&) const = default;
  void fields(auto& each) { each(role, address, port, target); }
};

// Takes the place of a policy's rules for hosts and host ports. Its own deny rules stay.
struct Egress {
  Strings allow;
  Strings deny;
  Strings addresses;
  Strings host_ports;
  void fields(auto& each) { each(allow, deny, addresses, host_ports); }
};

// What has passed the gateway.
struct Traffic {
  uint64_t sent = 0;  // By the sandbox.
  uint64_t received = 0;
  bool operator==(const Traffic&) const = default;
};

// Denials that a profile knows as its agent's own background traffic.
struct QuietHost {
  rules::HostRule rule;
  uint64_t count = 0;  // Only so many of them, where the user's work may need the same host. 0 is all.

  [[nodiscard]] std::string text() const { return count == 0 ? rule.text() : sys::format("{} {}", rule.text(), count); }
  auto operator<=>(const QuietHost&) const = default;
  void fields(auto& each) { each(rule, count); }
};

struct NetworkPlan {
  bool isolated = true;
  rules::HostRules rules;
  std::vector<Relay> relays;
  std::vector<RemoteServer> servers;
  std::optional<Ide> ide;
  Lending lending;
  Packages packages;
  std::vector<Listener> listeners;       // Those inside come first.
  std::vector<uint16_t> callback_ports;  // Published only while something inside listens on them.
  std::vector<QuietHost> quiet;
  sys::Address first_name_address = sys::Address::v4(gateway_address + 1);
  std::string host_name;  // The sandbox's own, which no proxy request leaves for.
  sys::Path log;
  std::chrono::milliseconds hold{0};  // How long a connection that no rule covers waits for the user.

  [[nodiscard]] bool asks() const { return hold.count() != 0; }

  // Where the gateway answers in the server's place, for a relay or for git.
  [[nodiscard]] std::vector<rules::HostPort> intercepted() const;
  // Port 0 asks about any port.
  [[nodiscard]] bool intercepts(const std::string& host, uint16_t port) const;
  // True if it answers in any server's place, a registry's too.
  [[nodiscard]] bool needs_authority() const { return !intercepted().empty() || !packages.registries.empty(); }
  // True if a rule or a host port lets anything through to it.
  [[nodiscard]] bool opens(const Endpoint& server) const;
  [[nodiscard]] bool has_proxy() const;
  [[nodiscard]] std::vector<Published> published() const;
  // On the loopback address.
  void listen_inside(Listener::Role role, uint16_t port);

  // False if the gateway would only ever refuse lookups.
  [[nodiscard]] bool leads_out() const { return !isolated || listeners.size() > 1 || !callback_ports.empty(); }

  void fields(auto& each) {
    each(isolated, rules, relays, lending, listeners, callback_ports, quiet, first_name_address, host_name, log, hold,
         servers, ide, packages);
  }
};

}  // namespace hutch::plan
