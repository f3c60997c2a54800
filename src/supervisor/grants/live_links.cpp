// The part of LiveGrants that opens the command's links.
#include <algorithm>

#include "supervisor/editor/browser.h"
#include "supervisor/grants/live_grants.h"

namespace hutch::supervisor {

// Programs don't wait for a browser, so this answers at once.
std::string LiveGrants::judge_link(const std::string& url) {
  if (!plan().asking.is_on) return "this sandbox has no --ask";
  const auto outcome = requests_.add({.grants = {{plan::Grant::Kind::open, url}}});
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
  const std::string ports = outside == port ? std::to_string(port) : sys::format("{}:{}", outside, port);
  notes = change_own({{plan::Grant::Kind::publish, ports}}, false);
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
