#include "rules/host_rules.h"

#include <algorithm>
#include <span>

#include "sys/text.h"

namespace hutch::rules {
namespace {

using sys::Address;
using namespace std::string_view_literals;

// From IANA's special-purpose registries, with the metadata services that sit outside link-local.
constexpr std::array unreachable_ranges{
    "169.254.0.0/16"sv, "0.0.0.0/8"sv, "224.0.0.0/3"sv, "100.100.100.200"sv, "168.63.129.16"sv, "192.0.0.192"sv,
    "fe80::/10"sv,      "ff00::/8"sv,  "::"sv,          "fd00:ec2::/32"sv,   "fd20:ce::254"sv};
constexpr std::array loopback_ranges{"127.0.0.0/8"sv, "::1"sv};
constexpr std::array internal_ranges{"10.0.0.0/8"sv,      "100.64.0.0/10"sv,  "172.16.0.0/12"sv,  "192.0.0.0/24"sv,
                                     "192.0.2.0/24"sv,    "192.88.99.0/24"sv, "192.168.0.0/16"sv, "198.18.0.0/15"sv,
                                     "198.51.100.0/24"sv, "203.0.113.0/24"sv, "2001::/23"sv,      "2001:db8::/32"sv,
                                     "3fff::/20"sv};

bool in_any(const Address& address, std::span<const std::string_view> ranges) {
  return std::ranges::any_of(ranges, [&](auto text) { return AddressRange::parse(text).value().contains(address); });
}

// The IPv4 address that a NAT64, 6to4 or IPv4-compatible address leads to.
std::optional<Address> embedded_v4(const Address& address) {
  const bool is_6to4 = in_any(address, std::array{"2002::/16"sv});
  if (!is_6to4 && !in_any(address, std::array{"64:ff9b::/96"sv, "64:ff9b:1::/48"sv, "::/96"sv})) return std::nullopt;
  Address inner = Address::v4(0);
  std::copy_n(address.bytes.begin() + (is_6to4 ? 2 : 12), 4, inner.bytes.begin() + 12);
  return inner;
}

bool is_label(std::string_view label) {
  return !label.empty() && label.size() <= 63 && !label.starts_with('-') &&
         label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}

Refusal denied_by(const HostRule& rule) {
  return {.reason = sys::format("denied by the rule {} (from {})", rule.text(), rule.origin)};
}

Refusal for_want_of(Refusal::Missing missing, std::string_view flag, const std::string& value,
                    std::string reason = "") {
  return {.reason = std::move(reason),
          .fix = sys::format("--{} {}", flag, sys::shell_word(value)),
          .missing = missing,
          .value = value};
}

Refusal never_reachable() { return {.reason = "link-local, metadata and multicast addresses are never reachable"}; }

}  // namespace

std::optional<std::string> canonical_host(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  if (const auto address = Address::parse(text)) return address->text();
  std::string name = sys::lowercase(text);
  const Strings labels = sys::split(name, '.');
  if (name.size() > 253 || labels.empty() || sys::join(labels, ".") != name) return std::nullopt;
  // A last label of digits is a mistyped address, which some resolver would read as one.
  if (!std::ranges::all_of(labels, is_label) || labels.back().find_first_not_of("0123456789") == std::string::npos)
    return std::nullopt;
  return name;
}

std::string without_brackets(std::string host) {
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  return host;
}

std::optional<HostPort> split_host_port(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_port =
      colon != std::string_view::npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'));
  if (!has_port) return HostPort{.host = std::string(text)};
  const auto port = sys::parse_number<uint16_t>(text.substr(colon + 1));
  if (!port || *port == 0) return std::nullopt;
  return HostPort{.host = std::string(text.substr(0, colon)), .port = *port};
}

std::string host_port_text(const std::string& host, uint16_t port) {
  if (port == 0) return host;
  return sys::format("{}:{}", host.find(':') == std::string::npos ? host : sys::format("[{}]", host), port);
}

std::optional<HostRule> HostRule::parse(std::string_view text) {
  const auto parts = split_host_port(text);
  if (!parts) return std::nullopt;
  if (parts->host == "*") return HostRule{.host = "*", .port = parts->port};
  const bool wildcard = parts->host.starts_with("*.");
  const auto host = canonical_host(parts->host.substr(wildcard ? 2 : 0));
  if (!host || (wildcard && Address::parse(*host))) return std::nullopt;
  return HostRule{.host = (wildcard ? "*." : "") + *host, .port = parts->port};
}

bool HostRule::covers(std::string_view other) const {
  if (host.find('/') != std::string::npos) {
    const auto address = Address::parse(other);
    return address && AddressRange::parse(host).value().contains(*address);
  }
  return host.starts_with('*') ? other.ends_with(std::string_view(host).substr(1)) : host == other;
}

std::vector<uint16_t> HostRule::allowed_ports() const {
  return port == 0 ? std::vector<uint16_t>{80, 443} : std::vector{port};
}

std::optional<AddressRange> AddressRange::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string_view spelled = text.substr(0, slash);
  const auto network = Address::parse(spelled);
  const bool is_v6 = spelled.find(':') != std::string_view::npos;
  // In a range, "10/8" would be read as 0.0.0.10/8, which nobody means.
  if (!network || (!is_v6 && network->text() != spelled)) return std::nullopt;
  if (slash == std::string_view::npos) return AddressRange{.network = *network};
  const auto bits = sys::parse_number<unsigned>(text.substr(slash + 1));
  if (!bits || *bits > (is_v6 ? 128U : 32U)) return std::nullopt;
  return AddressRange{.network = *network, .bits = is_v6 ? *bits : *bits + 96};
}

std::string AddressRange::text() const {
  return sys::format("{}/{}", network.text(), network.is_v4() && bits >= 96 ? bits - 96 : bits);
}

AddressScope scope_of(const Address& address) {
  if (in_any(address, loopback_ranges)) return AddressScope::loopback;
  if (in_any(address, unreachable_ranges)) return AddressScope::unreachable;
  if (const auto inner = embedded_v4(address)) {
    const AddressScope scope = scope_of(*inner);
    const bool routable = in_any(address, std::array{"2002::/16"sv, "64:ff9b::/96"sv});
    return scope == AddressScope::unreachable || (scope == AddressScope::global && routable) ? scope
                                                                                             : AddressScope::internal;
  }
  if (in_any(address, internal_ranges)) return AddressScope::internal;
  return address.is_v4() || in_any(address, std::array{"2000::/3"sv}) ? AddressScope::global : AddressScope::internal;
}

const HostRule* HostRules::denying_rule(const std::string& host, uint16_t port) const {
  const auto found = std::ranges::find_if(deny, [&](const HostRule& rule) { return rule.denies(host, port); });
  return found == deny.end() ? nullptr : &*found;
}

std::vector<uint16_t> HostRules::ports_of(const std::string& host) const {
  std::vector<uint16_t> ports;
  for (const auto& rule : allow) {
    if (!rule.covers(host)) continue;
    for (const uint16_t port : rule.allowed_ports()) {
      if (denying_rule(host, port) == nullptr && std::ranges::count(ports, port) == 0) ports.push_back(port);
    }
  }
  return ports;
}

std::optional<Refusal> HostRules::check_host(const std::string& host, uint16_t port) const {
  if (const auto* rule = denying_rule(host, port)) return denied_by(*rule);
  if (const auto address = Address::parse(host); address && scope_of(*address) == AddressScope::unreachable)
    return never_reachable();
  const auto ports = ports_of(host);
  if (port == 0 ? !ports.empty() : std::ranges::count(ports, port) > 0) return std::nullopt;
  if (host == "localhost" && port != 0)
    return for_want_of(Refusal::Missing::host_port, "host-port", std::to_string(port));
  const bool usual_port = port == 80 || port == 443;
  return for_want_of(Refusal::Missing::host, "allow", host_port_text(host, usual_port ? 0 : port));
}

std::optional<Refusal> HostRules::check_address(const Address& address, uint16_t port) const {
  const std::string text = address.text();
  if (const auto* rule = denying_rule(text, port)) return denied_by(*rule);
  const AddressScope scope = scope_of(address);
  if (scope == AddressScope::unreachable) return never_reachable();
  const bool in_range = std::ranges::any_of(addresses, [&](const auto& range) { return range.contains(address); });
  const bool named = std::ranges::any_of(allow, [&](const HostRule& rule) {
    return rule.host == text && std::ranges::count(rule.allowed_ports(), port) > 0;
  });
  if (scope == AddressScope::global || in_range || named) return std::nullopt;
  return for_want_of(Refusal::Missing::address, "allow-address", AddressRange{.network = address}.text(),
                     text + " is not a public address");
}

}  // namespace hutch::rules
