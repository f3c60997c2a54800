#include "planner/packages/registries.h"

#include <algorithm>

#include "settings/values.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

// Why the registry can't be lent, or nothing.
std::string fault_of_registry(const plan::Registry& registry, const plan::NetworkPlan& network) {
  const plan::Endpoint& server = registry.server;
  for (const auto& name : server.is_localhost() ? Strings{"localhost", "127.0.0.1", "::1"} : Strings{server.host}) {
    if (const auto* deny = network.rules.denying_rule(name, server.port))
      return sys::format("the rule {} (from {}) denies it", deny->text(), deny->origin);
  }
  const auto address = sys::Address::parse(server.host);
  const rules::AddressRange for_names{sys::Address::v4(plan::gateway_address - 1), 96 + plan::stub_range_bits};
  if (address && (rules::scope_of(*address) == rules::AddressScope::unreachable || for_names.contains(*address)))
    return "no sandbox can reach that address";
  const plan::Registry* other = network.packages.registry_at(server.host, server.port);
  if (other != nullptr && other->server.tls != server.tls) return "it has the port of " + other->url();
  const auto has_its_port = [&](const plan::Listener& listener) {
    return listener.on_host() ? listener.target == server.port
                              : listener.port == server.port && listener.role != plan::Listener::Role::host_port &&
                                    listener.role != plan::Listener::Role::registry &&
                                    listener.address == sys::Address::v4(plan::loopback_address);
  };
  return server.is_localhost() && std::ranges::any_of(network.listeners, has_its_port) ? "its port is in use inside"
                                                                                       : "";
}

// Where a rule has a socket there already, the gateway gives the registry that one.
void listen_for_registry(const plan::Endpoint& server, const Site& site, plan::NetworkPlan& network) {
  Strings hosts{server.is_localhost() ? "127.0.0.1" : server.host};
  if (server.is_localhost() && site.files.exists("/proc/sys/net/ipv6")) hosts.emplace_back("::1");
  for (const auto& host : hosts) {
    const auto address = sys::Address::parse(host);
    const auto is_there = [&](const plan::Listener& listener) {
      return !listener.on_host() && listener.address == address && listener.port == server.port;
    };
    if (address && std::ranges::none_of(network.listeners, is_there))
      network.listeners.push_back({.role = plan::Listener::Role::registry, .address = *address, .port = server.port});
  }
}

std::string read_authorities(const Strings& files, const Site& site) {
  constexpr size_t most_bytes = 2 * sys::mebibyte;
  sys::Paths read;
  std::string text;
  for (const auto& spelled : files) {
    const Resolved file = spelled.starts_with('/') ? site.files.resolve(spelled) : Resolved{.error = ENOENT};
    if (!file.is_file() || !site.is_untouched(file) || std::ranges::count(read, file.path) > 0) continue;
    const std::string more = site.files.read(read.emplace_back(file.path), most_bytes).value_or("");
    if (more.find("PRIVATE KEY") == std::string::npos && text.size() < most_bytes) text += more + '\n';
  }
  return text;
}

std::string authorities_of_registries(const Policy& policy, const Site& site) {
  Strings files;
  for (const char* name : trust_variables) files.emplace_back(site.caller.environment.path(name).value_or(Path()));
  for (const auto& found : policy.packages.found)
    files.insert(files.end(), found.authority_files.begin(), found.authority_files.end());
  return read_authorities(files, site);
}

void note_gaps_in_cutoff(const Origin& asker, const plan::NetworkPlan& network, Notes& notes) {
  Strings undated;
  for (const auto& registry : network.packages.registries) {
    if (!plan::has_dates(registry.ecosystem)) undated.push_back(registry.url());
  }
  if (!undated.empty()) {
    notes.hints.push_back(sys::format("{} can't date gems or Maven's artifacts, so nothing installs from {}",
                                      asker.text, sys::listed(undated)));
  }
  for (const auto& relay : network.relays) {
    if (network.packages.registry_at(relay.host, relay.port) == nullptr) continue;
    notes.add_danger(sys::format("{} does not limit the routes of relay {}, which leads to a registry's host",
                                 asker.text, relay.name));
  }
  if (std::ranges::count(network.rules.allow, "*", &rules::HostRule::host) > 0) {
    notes.add_danger(
        sys::format("{} limits only your own registries, and the command can reach every other one; allow fewer hosts",
                    asker.text));
  }
}

}  // namespace

void plan_packages(const Policy& policy, const Site& site, plan::NetworkPlan& network, Notes& notes) {
  const auto asker = policy.packages.asker();
  if (!asker) return;
  policy.check_permitted(config::Feature::network, *asker);
  plan::Packages& packages = network.packages;
  packages = {.is_on = true, .origin = *asker, .authorities = authorities_of_registries(policy, site)};
  for (const auto& found : policy.packages.found) {
    notes.warnings.insert(notes.warnings.end(), found.remarks.begin(), found.remarks.end());
    for (const auto& registry : found.list) {
      if (const std::string fault = fault_of_registry(registry, network); !fault.empty()) {
        notes.skipped.push_back({registry.url(), fault, Origin::hutch(asker->text)});
        notes.warnings.push_back(sys::format("nothing installs from {}, since {}", registry.url(), fault));
        continue;
      }
      packages.registries.push_back(registry);
      listen_for_registry(registry.server, site, network);
    }
  }
  if (packages.registries.empty()) {
    notes.add_danger(
        sys::format("{} found no registry to lend; install a package manager, or use --allow HOST", asker->text));
  }
  if (!policy.packages.before) return;
  packages.before = policy.packages.before->value.as_of(site.facts.now / 1'000'000'000);
  note_gaps_in_cutoff(*asker, network, notes);
}

std::vector<plan::Variable> package_variables(const Policy& policy, const Site& site,
                                              const plan::NetworkPlan& network) {
  std::vector<plan::Variable> variables;
  if (network.packages.registries.empty() || policy.is_guest) return variables;
  const Origin origin = Origin::hutch(network.packages.origin.text);
  for (const auto& found : policy.packages.found) {
    for (const auto& name : found.variables) {
      const auto value = site.caller.environment.get(name);
      const auto passes_it = [&](const auto& pattern) { return sys::matches_glob(pattern.value, name); };
      if (value && !sys::is_one_of(name, {"HOME", "PATH", "USER"}) &&
          std::ranges::none_of(policy.process.passed, passes_it)) {
        variables.push_back({name, settings::harmless_variable(name, settings::without_url_logins(std::string(*value))),
                             false, origin});
      }
    }
  }
  return variables;
}

void add_package_trust(Trust& trust, const Policy& policy, const Site& site) {
  if (!policy.packages.asker() || policy.is_guest) return;
  for (const auto& found : policy.packages.found) {
    const char* name = found.profile == "node" ? "npm_config_cafile" : found.profile == "python" ? "PIP_CERT" : nullptr;
    if (name != nullptr && !found.authority_files.empty())
      add_own_trust(trust, name, read_authorities(found.authority_files, site));
  }
}

Steps plan_maven_settings(const Policy& policy, const Site& site, const Layout& layout, const Path& home) {
  if (!policy.packages.asker() || policy.is_guest) return {};
  for (const auto& found : policy.packages.found) {
    const Path file = home / ".m2/settings.xml";
    if (found.maven_settings.empty() || layout.can_write_host(file)) continue;
    if (!layout.shows_host(file) || site.files.inspect(file).error == 0)
      return {generated_step(file, found.maven_settings, Origin::hutch("--packages"))};
  }
  return {};
}

bool is_unlent_registry(const Policy& policy, const std::string& host, uint16_t port) {
  return !policy.packages.asker() && std::ranges::any_of(policy.packages.found, [&](const auto& found) {
    return std::ranges::any_of(found.list, [&](const plan::Registry& one) { return one.server.is_at(host, port); });
  });
}

}  // namespace hutch::planner
