#include "planner/network/setup_checks.h"

#include <algorithm>

#include "planner/files/selection.h"
#include "settings/values.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

std::optional<rules::HostRule> host_in(std::string_view place) {
  const size_t scheme = place.find("://");
  const std::string_view rest = scheme == std::string_view::npos ? place : place.substr(scheme + 3);
  auto rule = rules::HostRule::parse(rest.substr(0, rest.find('/')));
  if (rule && rule->port == 0) rule->port = place.starts_with("http://") ? 80 : 443;
  return rule;
}

class SetupChecker {
 public:
  SetupChecker(const AgentSetup& setup, const plan::NetworkPlan& network, const std::vector<plan::Relay>& relays,
               const std::vector<plan::Variable>& provided)
      : setup_(setup), site_(setup.site), network_(network), relays_(relays), provided_(provided) {}

  // False if it doesn't apply.
  bool check(const config::SetupCheck& check) {
    std::optional<std::string> cause = setup_.holding(check.when);
    for (const auto& file : check.files) {
      if (const auto place = unhidden(file)) {
        cause = site_.caller.shown(*place);
        flags_.push_back("--hide " + site_.caller.pasted(*place));
      }
    }
    if (!cause) return false;
    if (check.needs_nesting && !setup_.policy.process.nested) flags_.emplace_back("--nested");
    want_key(check.keys);
    want_host(check.hosts);
    const bool can_be_met = check.needs_nesting || !check.keys.empty() || !check.hosts.empty() || !check.files.empty();
    if (can_be_met && flags_.empty() && exports_.empty()) return true;

    Strings steps;
    if (!exports_.empty()) steps.push_back("export " + sys::join(exports_, " and "));
    if (!flags_.empty()) steps.push_back("add " + sys::join(flags_, " "));
    std::string text = check.fix.empty()
                           ? "chooses a provider that has no relay; to hand over its key and open its host, {}"
                           : check.fix;
    if (const size_t slot = text.find("{}"); slot != std::string::npos)
      text.replace(slot, 2, sys::join(steps, ", and "));
    throw sys::Error(sys::format("{} {}", *cause, text));
  }

 private:
  [[nodiscard]] std::optional<Path> unhidden(const std::string& file) const {
    const auto spelled = place_of(file, setup_.origin, site_);
    const Resolved place = spelled ? site_.files.resolve(*spelled) : Resolved{.error = ENOENT};
    if (!place.exists() || (place.is_directory() && site_.files.list(place.path).empty())) return std::nullopt;
    Notes ignored;
    const PathSelection hidden(setup_.policy.files.hide, setup_.policy.files.unhide, site_, site_.files, ignored);
    return hidden.covers(place.path) ? std::nullopt : std::optional(place.path);
  }

  [[nodiscard]] bool is_inside(const std::string& name) const {
    const auto imported = setup_.setting("env/" + name);
    return is_handed_over(name, setup_.policy, site_) ||
           std::ranges::count(provided_, name, &plan::Variable::name) > 0 ||
           (!imported.empty() && settings::harmless_variable(name, imported[0].value) == imported[0].value);
  }

  void want_key(const Strings& keys) {
    const auto name_of = [](const std::string& key) { return key.substr(0, key.find(' ')); };
    if (keys.empty() || std::ranges::any_of(keys, [&](const auto& key) { return is_inside(name_of(key)); })) return;
    const auto given =
        std::ranges::find_if(keys, [&](const auto& key) { return !setup_.variable(name_of(key)).empty(); });
    const std::string& key = given != keys.end() ? *given : keys[0];
    if (!site_.caller.environment.get(name_of(key))) exports_.push_back(name_of(key));
    flags_.push_back("--env " + key);
  }

  // Each has at most one ${NAME}.
  void want_host(const Strings& hosts) {
    std::string variable;
    for (std::string host : hosts) {
      if (const size_t start = host.find("${"); start != std::string::npos) {
        const size_t size = host.find('}', start) - start;
        variable = host.substr(start + 2, size - 2);
        const auto given = setup_.believed(setup_.variable(variable), variable);
        if (!given) continue;
        host.replace(start, size + 1, given->value);
      }
      // Google's global endpoint has no region in its name.
      if (host.starts_with("global-")) host.erase(0, host.find('-') + 1);
      const auto place = host_in(host);
      const auto answers_there = [&](const plan::Relay& relay) {
        return relay.intercepts && relay.host == place->host;
      };
      const std::string flag = flag_to_reach(host, setup_.policy, network_);
      if (place && !flag.empty() && std::ranges::none_of(relays_, answers_there)) flags_.push_back(flag);
      return;
    }
    if (!variable.empty()) exports_.push_back(variable);
  }

  const AgentSetup& setup_;
  const Site& site_;
  const plan::NetworkPlan& network_;
  const std::vector<plan::Relay>& relays_;
  const std::vector<plan::Variable>& provided_;
  Strings flags_;
  Strings exports_;
};

}  // namespace

bool check_setup(const AgentSetup& setup, const plan::NetworkPlan& network, const std::vector<plan::Relay>& relays,
                 const std::vector<plan::Variable>& provided) {
  if (setup.spec == nullptr) return false;
  bool has_own_way = false;
  for (const auto& check : setup.spec->checks) {
    if (SetupChecker(setup, network, relays, provided).check(check))
      has_own_way |= !check.keys.empty() || !check.hosts.empty();
  }
  return has_own_way;
}

bool is_handed_over(const std::string& variable, const Policy& policy, const Site& site) {
  const auto passes_it = [&](const auto& one) { return sys::matches_glob(one.value, variable); };
  return (site.caller.environment.get(variable) && std::ranges::any_of(policy.process.passed, passes_it)) ||
         std::ranges::any_of(policy.process.set, [&](const auto& one) { return one.value.first == variable; });
}

std::string flag_to_reach(const std::string& place, const Policy& policy, const plan::NetworkPlan& network) {
  const auto rule = host_in(place);
  if (!rule || !network.isolated) return "";
  if (sys::is_one_of(rule->host, {"localhost", "127.0.0.1", "::1"})) {
    const bool is_open = std::ranges::count(policy.network.host_ports, rule->port, &config::Asked<uint16_t>::value) > 0;
    return is_open ? "" : sys::format("--host-port {}", rule->port);
  }
  if (!network.rules.check_host(rule->host, rule->port)) return "";
  return "--allow " + sys::shell_word(rule->port == 443 ? rule->host : rule->text());
}

}  // namespace hutch::planner
