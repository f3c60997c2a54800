#pragma once

#include "protocol/host_rules.h"
#include "protocol/routes.h"
#include "sys/text.h"

namespace hutch::protocol {

// All of 198.18.0.0/15 is local inside. The gateway has its first address; names get the rest.
constexpr uint32_t gateway_address = 0xC6120001;
constexpr unsigned stub_range_bits = 15;
constexpr uint32_t loopback_address = 0x7F000001;

// Above the ephemeral range, and far from the ports that programs pick for themselves.
constexpr uint16_t proxy_port = 61080;
constexpr uint16_t first_relay_port = 61081;

struct Secret {
  std::string variable;  // Exactly one of these three is set.
  std::string file;
  Strings command;
  std::string search_path;  // The command's PATH, free of entries that the sandbox can write.
  void fields(auto& each) { each(variable, file, command, search_path); }
  bool operator==(const Secret&) const = default;
};

struct Relay {
  std::string name;
  bool tls = true;
  std::string host;
  uint16_t port = 443;
  std::string base_path;  // Prepended to each request's path.
  std::vector<Route> routes;
  std::string header;
  std::string header_value;  // Holds "{secret}".
  Secret secret;
  std::string ca_file;
  std::string origin;
  void fields(auto& each) {
    each(name, tls, host, port, base_path, routes, header, header_value, secret, ca_file, origin);
  }
};

// A socket that the gateway serves.
struct Listener {
  enum class Role : uint8_t { dns_udp, dns_tcp, proxy, direct, host_port, relay, publish };
  Role role = Role::proxy;
  sys::Address address;
  uint16_t port = 0;
  uint16_t target = 0;  // The port inside for `publish`; the index of the relay for `relay`.

  [[nodiscard]] bool on_host() const { return role == Role::publish; }
  void fields(auto& each) { each(role, address, port, target); }
};

struct NetworkPlan {
  bool isolated = true;
  HostRules rules;
  std::vector<Relay> relays;
  std::vector<Listener> listeners;  // Those inside come first.
  std::string log;
  void fields(auto& each) { each(isolated, rules, relays, listeners, log); }
};

}  // namespace hutch::protocol
