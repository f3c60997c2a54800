#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sys/address.h"

// Which hosts may be reached. Pure functions: nothing here resolves or dials.
namespace hutch::rules {

// A host's one spelling: a lower-case name without trailing dot, or an address's usual text.
std::optional<std::string> canonical_host(std::string_view text);

struct HostPort {
  std::string host;
  uint16_t port = 0;
};

// Splits HOST[:PORT], where an IPv6 address with a port is in brackets. The host is left as it is.
std::optional<HostPort> split_host_port(std::string_view text);
std::string without_brackets(std::string host);
std::string host_port_text(const std::string& host, uint16_t port);

struct HostRule {
  std::string host;   // A canonical host, `*.suffix` or `*`. In a deny rule, also a range of addresses.
  uint16_t port = 0;  // 0 means 80 and 443 in an allow rule, and every port in a deny rule.
  std::string origin;

  static std::optional<HostRule> parse(std::string_view text);
  [[nodiscard]] bool covers(std::string_view other) const;
  [[nodiscard]] std::vector<uint16_t> allowed_ports() const;
  [[nodiscard]] std::string text() const { return host_port_text(host, port); }
  // As a deny rule: true if it covers that host and port.
  [[nodiscard]] bool denies(std::string_view other, uint16_t other_port) const {
    return covers(other) && (port == 0 || port == other_port);
  }
  auto operator<=>(const HostRule&) const = default;
  void fields(auto& each) { each(host, port, origin); }
};

struct AddressRange {
  sys::Address network;
  unsigned bits = 128;

  static std::optional<AddressRange> parse(std::string_view text);
  [[nodiscard]] bool contains(const sys::Address& address) const { return address.has_prefix(network, bits); }
  auto operator<=>(const AddressRange&) const = default;
  [[nodiscard]] std::string text() const;
};

enum class AddressScope : uint8_t {
  global,
  loopback,
  internal,    // Private and reserved ranges: reachable only by name of the address.
  unreachable  // Link-local, cloud metadata, multicast and unspecified: never reachable.
};

AddressScope scope_of(const sys::Address& address);

struct Refusal {
  enum class Missing : uint8_t { nothing, host, address, host_port, remote, registry };
  std::string reason;  // Empty if it is only that no rule allows it.
  std::string fix;     // Flags that are safe to paste, or nothing if no flag helps.

  Missing missing = Missing::nothing;  // The fix, as a kind of rule and its value.
  std::string value;

  void fields(auto& each) { each(reason, fix, missing, value); }
  [[nodiscard]] std::string explained() const { return reason.empty() ? "not allowed" : reason; }
};

struct HostRules {
  std::vector<HostRule> allow;
  std::vector<HostRule> deny;
  std::vector<AddressRange> addresses;

  // The ports on which a canonical host may be reached.
  [[nodiscard]] std::vector<uint16_t> ports_of(const std::string& host) const;

  [[nodiscard]] const HostRule* denying_rule(const std::string& host, uint16_t port) const;
  // Port 0 asks about any port.
  [[nodiscard]] std::optional<Refusal> check_host(const std::string& host, uint16_t port) const;

  // For an address that an allowed host resolved to.
  [[nodiscard]] std::optional<Refusal> check_address(const sys::Address& address, uint16_t port) const;

  void fields(auto& each) { each(allow, deny, addresses); }
};

}  // namespace hutch::rules
