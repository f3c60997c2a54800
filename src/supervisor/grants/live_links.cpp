// The part of LiveGrants that opens the command's links.
#include <algorithm>

#include "supervisor/editor/browser.h"
#include "supervisor/grants/live_grants.h"

namespace hutch::supervisor {

std::string LiveGrants::describe_link(const std::string& url) const {
  const plan::Link link = plan::Link::parse(url);
  if (!link.is_local())
    return sys::format("It is at {}, which gets all of the link, and your cookies there.", link.host);
  if (!plan().network.isolated)
    return sys::format("It is port {} of your own machine, whose network the sandbox shares.", link.port);
  for (const auto& listener : plan().network.listeners) {
    if (listener.role == plan::Listener::Role::host_port && listener.port == link.port)
      return sys::format("It is port {} of your own machine, which --host-port opens to the sandbox.", link.port);
    if (listener.on_host() && listener.target == link.port)
      return sys::format("It is the sandbox's own port {}, which is published on port {}.", link.port, listener.port);
  }
  return sys::format("It is the sandbox's own port {}, which will be published.", link.port);
}

// Programs don't wait for a browser, so this answers at once.
std::string LiveGrants::judge_link(const std::string& url) {
  if (!plan().asking.is_on) return "this sandbox has no --ask";
  const plan::Link link = plan::Link::parse(url);
  const plan::Grant host_port{plan::Grant::Kind::host_port, std::to_string(link.port)};
  // A relay's port is not the sandbox's own, and would lend its key to every local user.
  if (link.is_local() && !has(host_port)) run_.gateway.check_is_commands(link.port);
  const auto outcome = requests_.add({.grants = {{plan::Grant::Kind::open, url}}, .reason = describe_link(url)});
  return outcome == Requests::Outcome::waiting   ? std::string(ipc::plea_granted)
         : outcome == Requests::Outcome::refused ? "the user said no"
                                                 : "too many requests wait for the user; ask again later";
}

// Returns the host's port that leads there. Whatever the host itself serves on that number is not the command's to
// name.
uint16_t LiveGrants::publish_for_link(uint16_t port, Strings& notes) {
  for (const auto& listener : plan().network.listeners) {
    if (listener.on_host() && listener.target == port) return listener.port;
    if (listener.role == plan::Listener::Role::host_port && listener.port == port) return port;
  }
  const uint16_t outside = free_host_port(port);
  notes = change_own({plan::Published{port, outside}.grant()}, false);
  update_offers();
  return outside;
}

Strings LiveGrants::open_link(const plan::Grant& grant) {
  const plan::Link link = plan::Link::parse(grant.value);
  Strings notes;
  if (!grant.server.empty()) {
    notes = run_.servers.change({grant}, false);
  } else {
    const bool is_inside = link.is_local() && plan().network.isolated;
    const std::string url = is_inside ? link.on_port(publish_for_link(link.port, notes)) : grant.value;
    if (!open_in_browser(url, run_.caller))
      notes.push_back("hutch found no $BROWSER or xdg-open; open it yourself: " + url);
  }
  requests_.settle([&](const plan::Grant& other) { return other == grant; });
  return notes;
}

}  // namespace hutch::supervisor
