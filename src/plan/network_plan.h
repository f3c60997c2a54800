#pragma once

#include <chrono>

#include "plan/lending.h"
#include "plan/origin.h"
#include "rules/host_rules.h"
#include "rules/routes.h"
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

// What the command holds in place of a relay's secret.
constexpr std::string_view secret_stand_in = "hutch-relay-placeholder";

struct Secret {
  std::string variable;  // At most one of these four is set.
  sys::Path login;       // Its directory.
  sys::Path file;
  Strings setting;  // If the file is one of settings: the keys that lead to the secret.
  Strings command;
  std::string search_path;  // The command's PATH, free of entries that the sandbox can write.
  bool is_given = false;    // In place of those: the runner's API sets it.
  // Only the broker knows these.
  std::string file_name;  // Which tells its format, and may be a link's.
  std::string script;     // The last word of the command, which may hold a key.
  std::string header;     // If the source is a list of headers: the one to take,
  std::string separator;  // and what parts them, besides line feeds.

  bool operator==(const Secret&) const = default;
  void fields(auto& each) { each(variable, login, file, setting, command, search_path, is_given); }

  [[nodiscard]] bool exists() const {
    return is_given || !variable.empty() || !login.empty() || !file.empty() || !command.empty();
  }
};

struct Relay {
  // What becomes of a request that brings a credential other than the stand-in.
  enum class OwnCredential : uint8_t { replaced, passed_on, refused };

  // Another header that the user's agent would send.
  struct Extra {
    // A key is left out where the command brings its own. What is plain is not searched for in answers.
    enum class Kind : uint8_t { key, secret, plain };

    std::string header;
    std::string value;  // Holds "{secret}".
    Secret secret;      // If there is none, the relay's.
    Kind kind = Kind::secret;
    void fields(auto& each) { each(header, value, secret, kind); }
  };

  std::string name;
  bool tls = true;
  std::string host;
  uint16_t port = 443;
  std::string base_path;  // Prepended to each request's path.
  std::vector<rules::Route> routes;
  std::string header;
  std::string header_value;  // Holds "{secret}".
  Secret secret;
  OwnCredential own_credential = OwnCredential::replaced;
  sys::Path ca_file;
  Origin origin;

  // What a login's token endpoint does for the command.
  enum class Tokens : uint8_t { none, renews, issues };

  std::vector<rules::Route> quiet_routes;  // Refused, and not worth a word.
  bool intercepts = false;
  Tokens tokens = Tokens::none;
  bool is_github = false;
  bool is_requested = false;  // Not the caller's own choice, so the rules for addresses bind its upstream.
  Strings repositories;       // On GitHub: the project's, as OWNER/NAME in lower case.
  Strings push_repositories;  // Those of them that take pull requests and comments.
  std::vector<Extra> extras;
  bool leads_to_model = false;  // An agent's way there, at whatever address, even if it intercepts.

  // That of the extra header, or with no name the relay's own. Null if there is no such header.
  [[nodiscard]] const Secret* secret_of(std::string_view extra) const;

  void fields(auto& each) {
    each(name, tls, host, port, base_path, routes, header, header_value, secret, own_credential, ca_file, origin,
         intercepts, quiet_routes, tokens, is_github, is_requested, repositories, push_repositories, extras,
         leads_to_model);
  }
};

// A socket that the gateway serves.
struct Listener {
  enum class Role : uint8_t { dns_udp, dns_tcp, proxy, direct, host_port, relay, publish, helper, lfs };
  Role role = Role::proxy;
  sys::Address address;
  uint16_t port = 0;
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
  Lending lending;
  std::vector<Listener> listeners;       // Those inside come first.
  std::vector<uint16_t> callback_ports;  // Published only while something inside listens on them.
  std::vector<QuietHost> quiet;
  sys::Address first_name_address = sys::Address::v4(gateway_address + 1);
  std::string host_name;  // The sandbox's own, which no proxy request leaves for.
  sys::Path log;
  std::chrono::milliseconds hold{0};  // How long a connection that no rule covers waits for the user.

  [[nodiscard]] bool asks() const { return hold.count() != 0; }

  // Where the gateway answers in the server's place.
  [[nodiscard]] std::vector<rules::HostPort> intercepted() const;
  // Port 0 asks about any port.
  [[nodiscard]] bool intercepts(const std::string& host, uint16_t port) const;
  [[nodiscard]] bool has_proxy() const;

  // False if the gateway would only ever refuse lookups.
  [[nodiscard]] bool leads_out() const { return !isolated || listeners.size() > 1 || !callback_ports.empty(); }

  void fields(auto& each) {
    each(isolated, rules, relays, lending, listeners, callback_ports, quiet, first_name_address, host_name, log, hold);
  }
};

}  // namespace hutch::plan
