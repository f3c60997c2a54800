#include "planner/live/limits_note.h"

#include <algorithm>

#include "plan/json.h"
#include "sys/format.h"

namespace hutch::planner {
namespace {

void add_list(std::string& text, std::string_view title, const Strings& items) {
  constexpr size_t most_listed = 40;
  if (items.empty()) return;
  text += sys::format("\n{}:\n", title);
  for (size_t i = 0; i < std::min(items.size(), most_listed); ++i) text += "- " + sys::printable(items[i]) + "\n";
  if (items.size() > most_listed) text += sys::format("- and {} more\n", items.size() - most_listed);
}

void describe_files(std::string& text, const plan::Plan& plan) {
  using enum plan::Purpose;
  Strings writable;
  Strings drafted;
  Strings readable;
  Strings kept;
  Strings hidden;
  Strings masked;
  for (const auto& step : plan.view.steps) {
    const bool is_grant = step.purpose == project || step.purpose == path;
    Strings* list = nullptr;
    if (is_grant || step.purpose == socket || step.purpose == device)
      list = is_grant && step.read_only ? &readable : &writable;
    if (step.purpose == hold || step.kind == plan::MountStep::Kind::overlay) list = &drafted;
    if (step.purpose == protect && step.origin.kind != plan::Origin::Kind::hutch) list = &readable;
    if (step.purpose == hide) list = &hidden;
    if (step.purpose == mask) list = &masked;
    if (step.purpose == state) list = &kept;
    if (list != nullptr) list->push_back(step.target);
  }
  text += "\n## Files\n\n";
  text += plan.process.guest == plan::Guest::machine ? "You are in an image, where sudo makes you root. "
          : plan.process.is_root                     ? "You are root in an image, and what you install is kept. "
                                                     : "The system's programs are read-only. ";
  text += "The user's other files are absent. ";
  text += plan.process.guest != plan::Guest::none
              ? "What you write lasts as long as the sandbox.\n"
              : "What you write to the home or /tmp is lost when the run ends, except as listed.\n";
  add_list(text, "Writable", writable);
  add_list(text, "Writable, but changes wait for the user's review", drafted);
  add_list(text, "Private, and kept between runs", kept);
  add_list(text, "Read-only", readable);
  add_list(text, "Hidden on purpose", hidden);
  add_list(
      text,
      "Their secrets read \"withheld-by-hutch\", and are whole outside. You can append new names to a .env file; other "
      "edits are not kept. If your work needs the real values, ask for --unhide PATH",
      masked);
}

Strings describe_lending(const plan::NetworkPlan& network) {
  const plan::Lending& lending = network.lending;
  Strings items;
  for (const auto& remote : lending.remotes)
    items.push_back((remote.takes_pushes ? "git fetch and push: " : "git fetch: ") + remote.url);
  if (!lending.push_patterns.empty()) {
    items.push_back("pushes may create or move only " + sys::join(lending.push_patterns, ", ") +
                    (lending.force_patterns.empty() ? ", and never drop someone else's commits" : ""));
  }
  if (lending.signer) items.emplace_back("commits are signed");
  if (!lending.ssh_keys.empty()) items.emplace_back("ssh logs in to open hosts that the user knows");
  for (const auto& relay : network.relays) {
    for (const auto& repository : relay.repositories) {
      items.push_back((sys::contains(relay.push_repositories, repository)
                           ? "gh reads, opens pull requests and comments in "
                           : "gh reads ") +
                      repository);
    }
  }
  return items;
}

void describe_network(std::string& text, const plan::NetworkPlan& network) {
  text += "\n## Network\n\n";
  if (!network.isolated) {
    text += "The host's, with no limits.\n";
    return;
  }
  text += network.asks() ? "TCP only. A connection to a host that is not listed waits while the user is asked.\n"
                         : "TCP only, and only as listed. Your own servers on localhost work.\n";
  Strings items;
  for (const auto& rule : network.rules.allow)
    items.push_back(rule.text() + (rule.port == 0 ? " (ports 80 and 443)" : ""));
  for (const auto& range : network.rules.addresses) items.push_back("allowed names that resolve to " + range.text());
  // Without its path, which may hold a key.
  for (const auto& relay : network.relays)
    items.push_back(rules::host_port_text(relay.host, relay.port) + ", through a relay");
  for (const auto& registry : network.packages.registries) {
    const auto& before = network.packages.before;
    if (before && !plan::has_dates(registry.ecosystem)) continue;
    items.push_back(sys::format("{}, only to install{}", registry.url(),
                                before ? " versions from before " + plan::time_text(*before) : ""));
  }
  for (const auto& listener : network.listeners) {
    if (listener.role == plan::Listener::Role::host_port && listener.address.is_v4())
      items.push_back(sys::format("the host's localhost:{}", listener.port));
    if (listener.on_host()) {
      items.push_back(
          sys::format("your port {}, which the user reaches at localhost:{}", listener.target, listener.port));
    }
  }
  add_list(text, "Open", std::exchange(items, {}));
  for (const auto& rule : network.rules.deny) items.push_back(rule.text());
  add_list(text, "Denied on purpose", items);
}

}  // namespace

std::string describe_limits(const plan::Plan& plan) {
  std::string text = "# Your sandbox\n\nYou run in a hutch sandbox. This file is kept current.\n";
  describe_files(text, plan);
  describe_network(text, plan.network);
  add_list(text, "## Credentials that work without being here", describe_lending(plan.network));
  Strings limits;
  if (plan.limits.timeout.count() != 0)
    limits.push_back(sys::format("{} s in all", plan.limits.timeout.count() / 1000));
  if (plan.limits.memory != 0) limits.push_back(sys::format("{} MiB of memory", plan.limits.memory >> 20));
  if (plan.limits.pids != 0) limits.push_back(sys::counted(plan.limits.pids, "process", "processes"));
  for (const auto& step : plan.view.steps) {
    if (std::ranges::count(plan.limits.folders, step.target) > 0)
      limits.push_back(sys::format("{} in {}", sys::size_text(step.size), step.target));
  }
  if (plan.limits.cpus != 0) limits.push_back(sys::format("{} processors", plan.limits.cpus));
  add_list(text, "## Limits", limits);
  if (plan.undo.is_on) {
    text += sys::format(
        "\n## Checkpoints\n\nBefore a risky step, save a state that the user can go back to:\n\n    {}/hutch "
        "checkpoint [LABEL]\n",
        plan::Asking::programs);
  }
  text += "\n## Getting more\n\nDon't work around a limit. ";
  text += plan.asking.is_on
              ? sys::format("Ask, and wait for the answer:\n\n    {}/hutch request OPTIONS --reason 'WHY'\n\n",
                            plan::Asking::programs)
              : "Ask the user to run this outside, which takes effect at once:\n\n    hutch grant OPTIONS\n\n";
  return text +
         "OPTIONS are --ro PATH, --rw PATH, --unhide PATH, --allow HOST[:PORT], --host-port PORT for a server on the "
         "user's machine, "
         "and --publish PORT for one of yours.\n";
}

}  // namespace hutch::planner
