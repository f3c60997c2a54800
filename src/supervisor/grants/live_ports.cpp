// The part of LiveGrants that offers to publish the command's servers, and chooses the host's ports for them.
#include <algorithm>

#include "supervisor/grants/live_grants.h"

namespace hutch::supervisor {
namespace {

// The grant must be spelled out.
plan::Published ports_in(const plan::Grant& grant) {
  const std::string_view text = grant.value;
  const size_t colon = text.find(':');
  return {.inside = sys::parse_number<uint16_t>(text.substr(colon + 1)).value(),
          .host = sys::parse_number<uint16_t>(text.substr(0, colon)).value()};
}

}  // namespace

void LiveGrants::watch_servers() {
  if (plan().asking.is_on && plan().network.isolated)
    server_watch_.emplace(loop_, run_.sandbox.init_pid(), [this] { update_offers(); });
}

bool LiveGrants::is_worth_offering(uint16_t port) const try {
  const plan::NetworkPlan& network = plan().network;
  const auto has_it = [&](const plan::Listener& one) { return (one.on_host() ? one.target : one.port) == port; };
  if (!server_watch_->ports().contains(port) || taken_back_.contains(port) || run_.gateway.has_died ||
      std::ranges::any_of(network.listeners, has_it) || std::ranges::count(network.callback_ports, port) > 0)
    return false;
  const sys::HostFiles files;
  planner::plan_grant(run_.policy, plan(), {plan::Published{port, port}.grant()},
                      planner::Facts::of_host(files, run_.caller));
  return true;
} catch (const sys::Error&) {
  return false;  // A rule forbids it.
}

void LiveGrants::update_offers() {
  if (!server_watch_) return;
  requests_.withdraw_offers([this](const plan::Grant& grant) { return !is_worth_offering(ports_in(grant).inside); });
  // The command can open thousands.
  constexpr size_t most_considered = 64;
  size_t considered = 0;
  for (const uint16_t port : server_watch_->ports()) {
    if (++considered > most_considered) break;
    if (!is_worth_offering(port)) continue;
    const auto outcome = requests_.add(
        {.grants = {plan::Published{port, port}.grant()},
         .reason = sys::format("A server listens on port {0} inside. You can have it at localhost:{0}, or on another "
                               "port if that one is taken.",
                               port),
         .is_offer = true});
    if (outcome == Requests::Outcome::too_many) break;
  }
}

plan::Grant LiveGrants::as_published(const plan::Grant& grant) const {
  if (grant.kind != plan::Grant::Kind::publish || planner::has_grant(plan(), grant)) return grant;
  const plan::Published asked = ports_in(grant);
  const auto moved = run_.gateway.moved_ports.find(asked);
  for (const auto& ports : plan().network.published()) {
    if (ports.inside == asked.inside &&
        (asked.host == 0 || (moved != run_.gateway.moved_ports.end() && moved->second == ports.host)))
      return ports.grant();
  }
  return grant;
}

// A port that the user has only agreed to may be another. One that they have named may not.
plan::Grant LiveGrants::choose_port(const plan::Grant& grant, Strings& notes) {
  if (grant.kind != plan::Grant::Kind::publish) return grant;
  const plan::Published asked = ports_in(grant);
  if (asked.host != 0 && !requests_.asks_for(grant)) return grant;
  const plan::Grant present = as_published(grant);
  const plan::Published chosen = planner::has_grant(plan(), present)
                                     ? ports_in(present)
                                     : plan::Published{asked.inside, free_host_port(asked.host)};
  run_.gateway.moved_ports[asked] = chosen.host;
  notes.push_back(describe_choice(asked, chosen.host));
  return chosen.grant();
}

plan::Grant LiveGrants::take_back_port(const plan::Grant& grant) {
  if (grant.kind == plan::Grant::Kind::publish) taken_back_.insert(ports_in(grant).inside);
  return as_published(grant);
}

}  // namespace hutch::supervisor
