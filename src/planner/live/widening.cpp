#include "planner/live/widening.h"

#include <algorithm>
#include <set>

#include "planner/live/graft.h"
#include "planner/make_plan.h"
#include "planner/network/network.h"
#include "sys/error.h"
#include "sys/format.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

using plan::Grant;
using plan::Listener;

Origin origin_of(const Grant& grant) { return Origin::flag(sys::format("hutch grant --{}", grant.flag())); }

// At a launch, a flag that is overruled gets a warning. Here it is all that was asked for.
void refuse_overruled(const std::vector<plan::Skipped>& skipped, const std::vector<plan::Skipped>& before,
                      const plan::Grants& grants) {
  for (const auto& one : skipped) {
    if (std::ranges::count(grants, one.origin, origin_of) > 0 && std::ranges::count(before, one) == 0)
      throw sys::Error(sys::format("cannot grant {}: {}, in a new run", one.path, one.reason));
  }
}

// What running programs were told of stays: the proxy, the resolver and the relays.
plan::NetworkPlan replan_network(const Policy& policy, const plan::NetworkPlan& live, const Facts& facts,
                                 Notes& notes) {
  const plan::NetworkPlan planned = plan_network(policy, facts, notes);
  plan::NetworkPlan network = live;
  network.rules = planned.rules;
  std::erase_if(network.listeners, [&](const Listener& listener) {
    using enum Listener::Role;
    return (listener.role == direct || listener.role == host_port || listener.role == publish) &&
           std::ranges::count(planned.listeners, listener) == 0;
  });
  for (const auto& listener : planned.listeners) {
    const Listener for_registry{.role = Listener::Role::registry, .address = listener.address, .port = listener.port};
    if (!listener.on_host() && std::ranges::count(network.listeners, for_registry) > 0) {
      throw sys::Error(
          sys::format("--packages has port {} for a registry; to open all of it, start again with that rule",
                      listener.port),
          plan::needs_new_run);
    }
    if (std::ranges::count(network.listeners, listener) == 0) network.listeners.push_back(listener);
  }
  std::ranges::stable_partition(network.listeners, [](const auto& listener) { return !listener.on_host(); });
  for (auto& relay : network.relays) {
    if (relay.own_credential == plan::Relay::OwnCredential::passed_on &&
        !live.rules.check_host(relay.host, relay.port) && network.rules.check_host(relay.host, relay.port))
      relay.own_credential = plan::Relay::OwnCredential::refused;
  }
  return network;
}

// The policy as it can be planned now: a flag's path may have gone since the launch.
Policy as_of_now(Policy policy, const plan::Plan& live, const sys::Paths& granted, const Facts& facts) {
  const Site site{.facts = facts, .project = live.project};
  const auto has_gone = [&](const PathSpec& spec) {
    if (!spec.origin.is_flag() || spec.rest.find_first_of("*?[") != std::string::npos) return false;
    const Resolved target = facts.files.resolve(site.locate(spec).value_or("/"));
    return !target.exists() &&
           std::ranges::none_of(granted, [&](const Path& path) { return target.path.is_within(path); });
  };
  Policy::Files& files = policy.files;
  for (auto* specs : {&files.ro, &files.rw, &files.sockets, &files.devices, &files.imports, &files.hide, &files.protect,
                      &files.hold, &files.program_paths})
    std::erase_if(*specs, has_gone);
  policy.name = live.name;
  files.project = live.project;
  files.repo = false;
  return policy;
}

template <class Item, class Key = std::identity>
std::vector<Item> added_between(const std::vector<Item>& before, const std::vector<Item>& after, Key key = {}) {
  std::vector<Item> added;
  std::ranges::copy_if(after, std::back_inserter(added),
                       [&](const Item& item) { return std::ranges::count(before, std::invoke(key, item), key) == 0; });
  return added;
}

template <class Item>
void append(std::vector<Item>& items, const std::vector<Item>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

// The covers that an --unhide is about.
sys::Paths covers_named(const plan::Plan& plan, const Grant& grant) {
  sys::Paths found;
  const Path named(grant.value);
  for (const auto& step : plan.view.steps) {
    const bool is_hutchs = step.origin.kind == Origin::Kind::hutch && !named.is_within(step.target);
    if (conceals(step) && !is_hutchs &&
        (step.target.is_within(named) || named.is_within(step.target) || sys::matches_glob(named, step.target)))
      found.push_back(step.target);
  }
  for (const auto& config : plan.git_configs) {
    if (config.is_masked && config.original == named) found.push_back(named);
  }
  return found;
}

// The host has changed since the launch, so two plans are made now, and what differs is the grant's doing.
void widen_view(Widening& result, const Policy& policy, const plan::Grants& grants, const Facts& facts) {
  plan::Plan& live = result.plan;
  if (live.containers) {
    throw sys::Error(sys::format("cannot grant a path under --containers, whose mounts are locked; start again with {}",
                                 plan::text_of(grants)),
                     plan::needs_new_run);
  }
  sys::Paths paths;
  std::set<Path> uncovered;
  for (const auto& grant : grants) {
    if (grant.kind != Grant::Kind::unhide) paths.push_back(facts.files.resolve(grant.value).path);
    for (const auto& path : grant.kind == Grant::Kind::unhide ? covers_named(live, grant) : sys::Paths{})
      uncovered.insert(path);
  }
  Policy now = as_of_now(policy, live, paths, facts);
  const plan::Plan before = make_plan(now, facts);
  for (const auto& grant : grants) config::add_grant(now, grant, origin_of(grant), facts.caller);
  const plan::Plan after = make_plan(now, facts);
  refuse_overruled(after.skipped, before.skipped, grants);
  result.guards = added_between(before.guards, after.guards, &plan::Guard::pattern);
  try {
    Graft graft = plan_graft(live, before, after, paths, {uncovered.begin(), uncovered.end()}, facts);
    result.view = std::move(graft.change);
    live.view.steps = std::move(graft.steps);
    append(result.notes, graft.notes);
    for (const auto& guard : added_between(live.guards, before.guards, &plan::Guard::pattern)) {
      const auto holds_it = [&](const Path& folder) { return sys::is_within(guard.pattern, sys::escape_glob(folder)); };
      if (std::ranges::any_of(graft.reopened, holds_it)) result.guards.push_back(guard);
    }
  } catch (const sys::Error& error) {
    throw sys::Error(sys::format("cannot grant that to a live sandbox: {}; start again with {}", error.what(),
                                 plan::text_of(grants)),
                     plan::needs_new_run);
  }
  result.view.worktree_lists = added_between(before.view.worktree_lists, after.view.worktree_lists);
  append(live.guards, result.guards);
  append(live.view.worktree_lists, result.view.worktree_lists);
  append(live.git_repositories, added_between(before.git_repositories, after.git_repositories));
  append(live.writable, added_between(live.writable, after.writable));
  append(live.unenforced, added_between(live.unenforced, after.unenforced, &plan::Unenforced::id));
  append(result.notes, added_between(before.warnings, after.warnings));
  live.host_directories = added_between(before.host_directories, after.host_directories);
  live.deep_matches = after.deep_matches;
  live.memos.clear();
}

void check_isolated(const plan::Plan& live) {
  if (!live.network.isolated)
    throw sys::Error("the sandbox has the host's network, so no rule binds it; start again without --host-network");
}

bool has_path(const Layout& layout, const Path& path, bool writes) {
  return writes ? layout.can_write_host(path) || layout.is_drafted(path) : layout.shows_content(path);
}

bool allows_all_of(const rules::HostRules& rules, const rules::HostRule& wanted) {
  return std::ranges::all_of(wanted.allowed_ports(), [&](uint16_t port) {
    const auto address = sys::Address::parse(wanted.host);
    return !rules.check_host(wanted.host, port) && !(address && rules.check_address(*address, port));
  });
}

}  // namespace

bool has_grant(const plan::Plan& plan, const Grant& grant) {
  if (grant.kind == Grant::Kind::unhide) return covers_named(plan, grant).empty();
  if (grant.is_path()) return has_path(Layout(plan.view.steps), Path(grant.value), grant.kind == Grant::Kind::rw);
  const plan::NetworkPlan& network = plan.network;
  if (grant.kind == Grant::Kind::git_fetch) return !network.lending.remotes.empty();
  if (grant.kind == Grant::Kind::packages) return network.packages.is_on;
  if (grant.kind == Grant::Kind::git_push) {
    const bool forces = grant.value.starts_with('+');
    const std::string pattern = grant.value.substr(forces ? 1 : 0);
    return std::ranges::any_of(network.lending.remotes, &plan::GitRemote::takes_pushes) &&
           sys::contains(forces ? network.lending.force_patterns : network.lending.push_patterns,
                         pattern.starts_with("refs/") ? pattern : "refs/heads/" + pattern);
  }
  if (!network.isolated) return true;
  if (grant.kind == Grant::Kind::allow)
    return allows_all_of(network.rules, rules::HostRule::parse(grant.value).value());
  if (grant.kind == Grant::Kind::allow_address) {
    const auto wanted = rules::AddressRange::parse(grant.value).value();
    return std::ranges::any_of(network.rules.addresses, [&](const auto& range) {
      return range.bits <= wanted.bits && range.contains(wanted.network);
    });
  }
  return std::ranges::any_of(network.listeners, [&](const Listener& listener) {
    if (listener.role != (grant.kind == Grant::Kind::publish ? Listener::Role::publish : Listener::Role::host_port))
      return false;
    const bool is_moved = listener.on_host() && listener.target != listener.port;
    return grant.value ==
           (is_moved ? sys::format("{}:{}", listener.port, listener.target) : std::to_string(listener.port));
  });
}

Widening plan_grant(const Policy& policy, const plan::Plan& live, const plan::Grants& grants, const Facts& facts) {
  Widening result{.policy = policy, .plan = live};
  const Layout layout(live.view.steps);
  plan::Grants paths;
  for (const auto& grant : grants) {
    const Resolved target = grant.is_path() ? facts.files.resolve(grant.value) : Resolved{};
    const bool has_it = grant.is_path() && grant.kind != Grant::Kind::unhide
                            ? layout.reaches(target) && has_path(layout, target.path, grant.kind == Grant::Kind::rw)
                            : has_grant(live, grant);
    if (has_it) {
      result.notes.push_back(grant.kind == Grant::Kind::unhide ? "nothing hides " + facts.caller.shown(grant.value)
                                                               : "the sandbox already has " + plan::text_of({grant}));
    }
    if (has_it || std::ranges::count(result.changed, grant) > 0) continue;
    config::add_grant(result.policy, grant, origin_of(grant), facts.caller);
    result.changed.push_back(grant);
    if (grant.is_path()) paths.push_back(grant);
  }
  if (paths.size() < result.changed.size()) {
    Notes before;
    Notes after;
    plan_network(policy, facts, before);
    result.plan.network = replan_network(result.policy, live.network, facts, after);
    refuse_overruled(after.skipped, before.skipped, result.changed);
  }
  if (!paths.empty()) widen_view(result, policy, paths, facts);
  if (std::ranges::count(result.changed, Grant::Kind::packages, &Grant::kind) > 0)
    result.packages = plan_live_packages(result.policy, result.plan, facts, result.notes);
  if (std::ranges::any_of(result.changed, &Grant::is_for_git))
    result.lending = plan_live_lending(result.policy, result.plan, facts, result.notes);
  return result;
}

Widening plan_egress(const Policy& policy, const plan::Plan& live, const plan::Egress& egress, const Facts& facts) {
  check_isolated(live);
  Widening result{.policy = policy, .plan = live};
  config::set_egress(result.policy, egress, facts.caller);
  Notes ignored;
  result.plan.network = replan_network(result.policy, live.network, facts, ignored);
  return result;
}

Widening plan_revoke(const Policy& policy, const plan::Plan& live, const plan::Grants& grants, const Facts& facts) {
  check_isolated(live);
  Widening result{.policy = policy, .plan = live, .changed = grants};
  for (const auto& grant : grants) {
    if (grant.is_path())
      throw sys::Error("a path can't be taken back, since programs may have it open; `hutch stop` the sandbox");
    if (grant.lends()) throw sys::Error("lent credentials can't be taken back during a run; `hutch stop` the sandbox");
    if (!config::remove_grant(result.policy, grant, facts.caller)) {
      throw sys::Error(sys::format("the sandbox has no rule {}; `hutch why` names the one that lets a host in",
                                   plan::text_of({grant})));
    }
  }
  Notes ignored;
  result.plan.network = replan_network(result.policy, live.network, facts, ignored);
  for (const auto& grant : grants) {
    if (has_grant(result.plan, grant))
      result.notes.push_back(sys::format("another rule still covers {}; `hutch why` names it", grant.value));
  }
  return result;
}

}  // namespace hutch::planner
