#include "planner/live/explain.h"

#include <algorithm>

#include "plan/json.h"
#include "planner/files/layout.h"
#include "planner/live/live_lending.h"
#include "planner/make_plan.h"
#include "planner/packages/registries.h"
#include "settings/refresh.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::planner {
namespace {

using plan::Explanation;

std::string lifting(const MountStep& holder, std::string_view flag, const Facts& facts) {
  const bool is_own_secret =
      holder.origin.kind == Origin::Kind::hutch && holder.origin != Origin::hutch("git protection");
  return holder.origin.is_flag() || is_own_secret ? ""
                                                  : sys::format("--{} {}", flag, facts.caller.pasted(holder.target));
}

std::optional<Explanation> explain_import(const Path& path, const plan::Plan& plan, const Facts& facts) {
  for (const auto& import : plan.imports) {
    if (!path.is_within(import.target) || import.files.empty()) continue;
    const auto own = std::ranges::find(import.files, path, &plan::ImportedFile::target);
    if (const auto filtered = own != import.files.end() ? settings::imported_content(*own) : settings::Filtered{};
        !filtered.withheld.empty()) {
      return Explanation{.reachable = filtered.content.has_value(),
                         .verdict = (filtered.content ? "a private copy of yours, without " : "withheld: ") +
                                    sys::listed(filtered.withheld),
                         .rule = "import " + facts.caller.shown(import.target),
                         .source = import.origin.text};
    }
    const bool has_it =
        std::ranges::any_of(import.files, [&](const auto& file) { return file.target.is_within(path); });
    return Explanation{
        .reachable = has_it,
        .verdict = has_it ? "a private copy of yours, less its secrets" : "not among the files that are copied in",
        .rule = "import " + facts.caller.shown(import.target),
        .source = import.origin.text};
  }
  return std::nullopt;
}

// By the innermost mount.
void judge_path(Explanation& result, const MountStep& holder, const Resolved& target, const Layout& layout,
                const Path& spelled, const Facts& facts) {
  const auto say = [&](bool reachable, const char* verdict, std::string fix = "") {
    result.reachable = reachable;
    result.verdict = verdict;
    result.fix = std::move(fix);
  };
  const auto grant = [&](std::string_view flag) {
    result.is_grantable = flag == "ro" || flag == "rw";
    return sys::format("--{} {}", flag, facts.caller.pasted(spelled));
  };
  const bool is_device = S_ISCHR(target.mode) || S_ISBLK(target.mode);
  const bool is_socket = S_ISSOCK(target.mode);
  if (conceals(holder)) {
    say(false, holder.purpose == Purpose::mask ? "its secrets are hidden" : "hidden", lifting(holder, "unhide", facts));
    result.is_grantable = !result.fix.empty();
    return;
  }
  if (holder.purpose == Purpose::copy) {
    say(true, "a private copy without secrets, from which harmless settings land", lifting(holder, "unprotect", facts));
    return;
  }
  if (holder.kind == MountStep::Kind::proc || holder.kind == MountStep::Kind::devpts) {
    say(false, "the sandbox has its own");
    return;
  }
  if (holder.purpose == Purpose::state) {
    say(false, "private, and kept between runs: not the host's");
    return;
  }
  if (holder.purpose == Purpose::socket || holder.devices) {
    say(true, "usable");
    return;
  }
  if (holder.kind == MountStep::Kind::tmpfs && !holder.layers.empty() && !is_device && !is_socket) {
    say(false, "not the host's: what is there inside is the image's", target.exists() ? grant("ro") : "");
    return;
  }
  if (!layout.shows_content(target.path) && !target.exists()) {
    say(false, "not inside, nor on the host");
    return;
  }
  if (is_device || is_socket) {
    say(false, "not granted", grant(is_socket ? "socket" : "device"));
    return;
  }
  if (!layout.shows_content(target.path)) {
    say(false,
        holder.purpose == Purpose::temporary
            ? "not inside; the command has a private folder there, which is deleted when the run ends"
            : "not inside",
        grant("ro"));
    return;
  }
  if (!std::ranges::all_of(target.links, [&](const sys::Link& link) { return layout.has_link(link.path); })) {
    say(false, "a link on the way is not inside", grant("ro"));
    return;
  }
  if (holder.purpose == Purpose::hold) {
    say(true, "writable, but changes wait for review", lifting(holder, "unprotect", facts));
    return;
  }
  if (holder.kind == MountStep::Kind::overlay) {
    say(true, "writable, in the draft");
    return;
  }
  if (holder.purpose == Purpose::protect) {
    say(true, "read-only", lifting(holder, "unprotect", facts));
    return;
  }
  holder.read_only ? say(true, "read-only", grant("rw")) : say(true, "writable");
}

Explanation explain_path(const std::string& spelled, const plan::Plan& plan, const Facts& facts) {
  const Resolved target = facts.files.resolve(spelled);
  const Layout layout(plan.view.steps);
  const MountStep& holder = layout.cover(target.path);
  if (const auto imported = holder.purpose == Purpose::hide ? std::nullopt : explain_import(target.path, plan, facts))
    return *imported;
  for (const Path& path : {Path(spelled), target.path}) {
    if (const MountStep* own = layout.generated_at(path); own != nullptr && !conceals(*own)) {
      return {.reachable = true,
              .verdict = "a file that hutch writes in its place",
              .rule = "generated " + facts.caller.shown(path),
              .source = own->origin.text};
    }
  }
  Explanation result{.rule = sys::format("{} {}", kind_of(holder), facts.caller.shown(holder.target)),
                     .source = holder.origin.text};
  judge_path(result, holder, target, layout, Path(spelled), facts);
  return result;
}

// A fix is named only if a new plan with it reaches the path.
void check_fix(Explanation& result, const std::string& spelled, Policy policy, const Facts& facts) try {
  const auto kind = result.reachable ? plan::Grant::Kind::rw : plan::Grant::Kind::ro;
  config::add_grant(policy, {kind, spelled}, Origin::flag(result.reachable ? "--rw" : "--ro"), facts.caller);
  const Explanation then = explain_path(spelled, make_plan(policy, facts), facts);
  if (then.reachable && (!result.reachable || then.fix.empty() || then.is_grantable)) return;
  result.verdict += sys::format("; if granted, {} by {}", then.verdict, then.source);
  result.fix = then.fix.empty() ? "" : sys::format("{} {}", result.fix, then.fix);
  result.is_grantable = false;
} catch (const sys::Error& error) {
  result.verdict += sys::format("; {}", error.what());
  result.fix.clear();
  result.is_grantable = false;
}

// A hidden path may be out of view besides.
void complete_unhiding(Explanation& result, const std::string& spelled, const Path& hidden, Policy policy,
                       const Facts& facts) try {
  policy.files.unhide.push_back(PathSpec::parse(config::Setting::flag(config::Key::unhide, hidden), hidden.text()));
  const Explanation then = explain_path(spelled, make_plan(policy, facts), facts);
  result.is_grantable &= then.reachable;
  if (!then.reachable) result.fix = then.fix.empty() ? "" : sys::format("{} {}", result.fix, then.fix);
} catch (const sys::Error&) {
  result.fix.clear();
}

Explanation explain_local_port(uint16_t port, const plan::NetworkPlan& network, bool is_served) {
  for (const auto& listener : network.listeners) {
    if (listener.role == plan::Listener::Role::host_port && (port == 0 || listener.port == port)) {
      return {.reachable = true,
              .verdict = sys::format("the host's port {} is open", listener.port),
              .rule = sys::format("host port {}", listener.port)};
    }
    if (listener.on_host() && listener.target == port) {
      return {.reachable = true,
              .verdict = sys::format("the sandbox's own, which you reach at localhost:{}", listener.port),
              .rule = sys::format("publish {}:{}", listener.port, port)};
    }
  }
  if (const auto* deny = network.rules.denying_rule("localhost", port))
    return {.verdict = "denied", .rule = "deny " + deny->text(), .source = deny->origin};
  if (port == 0) return {.verdict = "localhost is the sandbox's own, not the host's"};
  if (is_served) {
    return {.verdict = "a server inside has this port, and the host can't reach it",
            .fix = sys::format("--publish {}", port),
            .is_grantable = true};
  }
  return {.verdict = sys::format("localhost is the sandbox's own, not the host's; the fix is for a server of the "
                                 "host's, and --publish {} for one inside",
                                 port),
          .fix = sys::format("--host-port {}", port),
          .is_grantable = true};
}

std::optional<Explanation> explain_lent(const std::string& host, uint16_t port, const plan::NetworkPlan& network) {
  for (const auto& relay : network.relays) {
    if (relay.host != host || (port != 0 && port != relay.port)) continue;
    return Explanation{.reachable = true,
                       .verdict = "reachable only through a relay, on its routes",
                       .rule = "relay " + relay.name,
                       .source = relay.origin.text};
  }
  for (const auto& remote : network.lending.remotes) {
    if (remote.host != host || (port != 0 && port != (remote.port == 0 ? 22 : remote.port))) continue;
    return Explanation{.reachable = true,
                       .verdict = "reachable only for git, as a remote of the project",
                       .rule = "git " + remote.url,
                       .source = remote.takes_pushes ? "--git-push" : "--git-fetch"};
  }
  return std::nullopt;
}

// Unless the host is open anyway, and nothing limits it.
std::optional<Explanation> explain_registry(const std::string& host, uint16_t port, const plan::NetworkPlan& network) {
  const plan::Packages& packages = network.packages;
  const plan::Registry* registry = packages.registry_at(host, port);
  if (registry == nullptr || (!packages.before && network.opens(registry->server))) return std::nullopt;
  Explanation result{.reachable = !packages.before || plan::has_dates(registry->ecosystem),
                     .verdict = "reachable only for installs",
                     .rule = "registry " + registry->url(),
                     .source = packages.origin.text};
  if (packages.before) result.verdict += " of versions from before " + plan::time_text(*packages.before);
  if (!result.reachable) result.verdict = "closed to installs, since that registry does not date its versions";
  return result;
}

Explanation explain_host(const std::string& host, uint16_t port, const plan::NetworkPlan& network, bool is_served) {
  const rules::HostRules& rules = network.rules;
  const auto address = sys::Address::parse(host);
  if (auto registry = explain_registry(host, port, network)) return std::move(*registry);
  if (host == "localhost" ||
      (address && rules::scope_of(*address) == rules::AddressScope::loopback && rules.check_host(host, port)))
    return explain_local_port(port, network, is_served);
  auto refusal = rules.check_host(host, port);
  const uint16_t tried = port != 0 || refusal ? port : rules.ports_of(host).front();
  if (!refusal && address) refusal = rules.check_address(*address, tried);
  if (!refusal) {
    const auto rule = std::ranges::find_if(rules.allow, [&](const auto& one) {
      return one.covers(host) && std::ranges::count(one.allowed_ports(), tried) > 0;
    });
    Strings ports;
    for (const uint16_t open : rules.ports_of(host)) ports.push_back(std::to_string(open));
    return {.reachable = true,
            .verdict = sys::format("allowed on {} {}{}", ports.size() == 1 ? "port" : "ports", sys::join(ports, ", "),
                                   address ? "" : ", if it has a public or allowed address"),
            .rule = "allow " + rule->text(),
            .source = rule->origin};
  }
  if (auto lent = explain_lent(host, port, network)) return std::move(*lent);
  if (const auto* deny = rules.denying_rule(host, port))
    return {.verdict = "denied", .rule = "deny " + deny->text(), .source = deny->origin};
  const bool is_asked = network.asks() && !refusal->fix.empty();
  return {.verdict = refusal->explained() + (is_asked ? "; a connection waits for your answer" : ""),
          .fix = refusal->fix,
          .is_grantable = !refusal->fix.empty()};
}

}  // namespace

Explanation explain(const std::string& subject, const Policy& policy, const plan::Plan& plan, const Facts& facts,
                    const std::vector<uint16_t>& served) {
  if (subject.starts_with('/')) {
    Explanation result = explain_path(subject, plan, facts);
    const Layout layout(plan.view.steps);
    const MountStep& holder = layout.cover(facts.files.resolve(subject).path);
    if (result.is_grantable && !conceals(holder)) check_fix(result, subject, policy, facts);
    if (conceals(holder) && !result.fix.empty()) complete_unhiding(result, subject, holder.target, policy, facts);
    result.subject = facts.caller.shown(Path(subject));
    if (!facts.files.exists(subject) && result.reachable && layout.shows_host(Path(subject)))
      result.verdict += ", though nothing is there now";
    return result;
  }
  const auto place = rules::split_host_port(subject);
  const auto host = place ? rules::canonical_host(place->host) : std::nullopt;
  if (!place || !host) throw sys::Error(sys::format("'{0}' is not HOST[:PORT]; for a file, write ./{0}", subject));
  Explanation result = plan.network.isolated
                           ? explain_host(*host, place->port, plan.network, std::ranges::count(served, place->port) > 0)
                           : Explanation{.reachable = true,
                                         .verdict = "reachable",
                                         .rule = "the host's network",
                                         .source = policy.network.host.value_or(Origin{}).text};
  result.subject = rules::host_port_text(*host, place->port);
  for (const auto& remote :
       result.is_grantable ? find_unlent_remotes(policy, plan, facts) : std::vector<plan::UnlentRemote>{}) {
    if (remote.host != *host || (place->port != 0 && place->port != remote.port) || result.fix == "--git-fetch")
      continue;
    result.verdict += sys::format("; the project's remote is there, and for anything else it takes {}", result.fix);
    result.fix = "--git-fetch";
  }
  if (result.is_grantable && result.fix != "--git-fetch" && is_unlent_registry(policy, *host, place->port)) {
    result.verdict +=
        sys::format("; a registry of yours is there, and for anything but installs it takes {}", result.fix);
    result.fix = "--packages";
  }
  if (const Origin* forbidder = policy.forbidder_of(config::Feature::network);
      forbidder != nullptr && result.is_grantable)
    return {.subject = result.subject, .verdict = "forbidden", .rule = "forbid network", .source = forbidder->text};
  return result;
}

}  // namespace hutch::planner
