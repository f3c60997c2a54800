#include "runner/e2b/egress.h"

#include "runner/api/fields.h"

namespace hutch::runner::e2b {
namespace {

using config::Key;
using rules::AddressRange;
using rules::HostRule;

Strings values_of(const Bounds& bounds, Key key) {
  Strings values;
  for (const auto& setting : bounds.all(key)) values.emplace_back(sys::trim(setting.value));
  return values;
}

void refuse_unserved(const Fields& network) {
  for (const auto& host : network.object("rules")) {
    for (const auto& rule : host.value().is_array() ? host.value().get_array() : boost::json::array{host.value()}) {
      if (rule == boost::json::object()) continue;
      throw ApiError(501, "not_served",
                     "rules that transform requests are not served; give the template a relay, and PUT its secret to "
                     "/v1/agents/ID/secrets");
    }
  }
  if (network.has("egressProxy"))
    throw ApiError(501, "not_served", "egressProxy is not served; start the runner with HTTPS_PROXY");
  if (network.has("httpsPorts"))
    throw ApiError(501, "not_served", "httpsPorts is not served; let the server inside speak plain HTTP");
}

// An entry of allowOut names no port, so it gets those that the bounds have for it.
Strings rules_for(const std::string& entry, const Bounds& bounds) {
  const auto range = AddressRange::parse(entry);
  const auto wanted = HostRule::parse(range && range->bits == 128 ? range->network.text() : entry);
  if (!range && !wanted)
    throw ApiError(400, "bad_request", sys::format("allowOut: {} is no name, address or range", entry.substr(0, 200)));
  Strings found;
  for (const auto& text : values_of(bounds, Key::allow)) {
    HostRule rule = HostRule::parse(text).value_or(HostRule());
    const auto address = sys::Address::parse(rule.host);
    if (wanted) rule = {wanted->host, wanted->port != 0 ? wanted->port : rule.port};
    if ((wanted || (address && range->contains(*address))) && bounds.allows(rule) && !sys::contains(found, rule.text()))
      found.push_back(rule.text());
  }
  if (!found.empty()) return found;
  throw ApiError(
      403, "beyond_ceiling",
      sys::format("allowOut: {} is beyond what this runner permits{}; have the operator add it to --ceiling",
                  entry.substr(0, 200), wanted ? "" : ", where a range stands for the ceiling's addresses in it"));
}

}  // namespace

plan::Egress egress_of(const Service& service, const AgentSpec& spec) {
  constexpr size_t most_entries = 500;
  const Fields settings(spec.e2b);
  const Fields network = settings.part("network");
  refuse_unserved(network);
  const Strings allowed = network.texts("allowOut");
  const Strings denied = network.texts("denyOut");
  if (allowed.size() + denied.size() > most_entries) {
    throw ApiError(400, "bad_request",
                   sys::format("allowOut and denyOut have at most {} entries together", most_entries));
  }
  const Bounds bounds = bounds_of(service, spec);
  const bool is_forbidden = sys::contains(values_of(bounds, Key::forbid), "network");
  const bool opens_all = sys::contains(allowed, "0.0.0.0/0");
  const bool closes_all =
      !opens_all && (!settings.flag("allow_internet_access", true) || sys::contains(denied, "0.0.0.0/0"));
  plan::Egress egress{.addresses = values_of(bounds, Key::allow_address)};
  if (!closes_all && !is_forbidden) {
    egress.allow = values_of(bounds, Key::allow);
    egress.host_ports = values_of(bounds, Key::host_port);
  }
  if (opens_all) return egress;
  for (const auto& entry : denied) {
    const auto range = AddressRange::parse(entry);
    if (!range)
      throw ApiError(400, "bad_request", sys::format("denyOut: {} is no address or range", entry.substr(0, 200)));
    if (closes_all) continue;
    const auto is_inside = [&](const std::string& other) {
      const auto part = AddressRange::parse(other);
      return part && (range->contains(part->network) || part->contains(range->network));
    };
    // For E2B allowing wins, and for hutch denying does.
    if (std::ranges::any_of(allowed, is_inside)) {
      throw ApiError(400, "bad_request",
                     sys::format("denyOut: {} overlaps allowOut; deny only the rest of it, or all traffic", entry));
    }
    egress.deny.push_back(entry);
  }
  for (const auto& entry : allowed) std::ranges::move(rules_for(entry, bounds), std::back_inserter(egress.allow));
  return egress;
}

}  // namespace hutch::runner::e2b
