#include "planner/credentials/logins.h"

#include <algorithm>

#include "git/remotes.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "planner/network/provider.h"
#include "settings/stand_ins.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

std::string stored_login(const std::optional<Path>& store, const Site& site) {
  return store ? site.facts.read_exactly(*store).value_or("") : "";
}

// Why this run goes without the login, or nothing.
std::string obstacle_to(const config::Asked<config::RelaySpec>& issuer, const std::optional<Path>& store,
                        const Policy& policy, const Site& site, const plan::NetworkPlan& network) {
  if (!store) return sys::format("{} is not private state; don't grant it", issuer.value.login_file);
  if (!network.isolated) return "it needs network isolation; drop --host-network";
  const AgentSetup setup(issuer.origin, policy, site);
  if (const auto cause = setup.holding(issuer.value.off_when)) return *cause + " chooses another way; remove it";
  for (const auto& relay : policy.network.relays) {
    if (const auto chosen = relay.origin == issuer.origin ? chosen_url(relay.value, setup) : std::nullopt)
      return sys::format("{} sends the agent elsewhere; unset it", chosen->source);
  }
  return "";
}

Path place_for_own_login(const std::string& name, const Site& site, Notes& notes) {
  Path spare = site.kept / plan::generate_name("login-" + name);
  notes.warnings.push_back(
      sys::format("`hutch login {}` takes the place of a login that was made inside this project, which is now at {}",
                  name, site.caller.shown(spare)));
  return spare;
}

}  // namespace

std::optional<Path> login_store(const config::Asked<config::RelaySpec>& relay, const Site& site, const Layout& layout) {
  const std::string& file = relay.value.login_file;
  const auto spelled =
      site.locate(PathSpec::parse({.key = config::Key::state, .value = file, .origin = relay.origin}, file));
  const auto store = spelled ? layout.store_of(site.files.resolve(sys::parent_path(*spelled)).path) : std::nullopt;
  return store ? std::optional(*store / sys::base_name(file)) : std::nullopt;
}

PlannedLogins plan_logins(const Policy& policy, const Site& site, const plan::NetworkPlan& network,
                          const Layout& layout, Notes& notes) {
  PlannedLogins result;
  for (const auto& issuer : policy.network.relays) {
    const auto& [spec, origin] = issuer;
    if (spec.login_command.empty()) continue;
    const std::string& name = spec.secret_login;
    plan::check_name(name, "secret.login of a relay with login_command");
    const auto store = login_store(issuer, site, layout);
    if (name == policy.lending.new_login) {
      if (!store) throw sys::Error(sys::format("the login_file of relay {} must be in a state directory", spec.name));
      result.in_use[name] = {policy.lending.new_login_directory, origin, true};
      continue;
    }

    const Path directory = plan::login_directory(site.state_directory, name);
    const auto stand_ins = site.files.read(directory / plan::login_stand_ins_file, sys::mebibyte);
    const std::string stored = stored_login(store, site);
    std::string obstacle = stand_ins ? obstacle_to(issuer, store, policy, site, network) : "";
    // It may be a command's work, and a stranger's account. So it counts only if the user has opened its vendor's host.
    const bool has_own = stand_ins && store && !stored.empty() && !settings::holds_stand_ins(stored) &&
                         site.readings->readers.ask(ipc::HasOwnLogin{stored, *stand_ins}).is_so;
    const auto issuer_url = git::parse_url(spec.upstream + "/");
    if (has_own && issuer_url && !network.rules.check_host(issuer_url->host, 443)) {
      obstacle = "this project has a login of its own, which commands inside can read; to drop that: rm " +
                 site.caller.pasted(*store);
    }
    if (!obstacle.empty())
      notes.warnings.push_back(sys::format("`hutch login {}` is not used, since {}", name, obstacle));

    const bool is_used = stand_ins && obstacle.empty();
    const Path spare = is_used && has_own ? place_for_own_login(name, site, notes) : Path();
    if (store && (is_used || settings::holds_stand_ins(stored)))
      result.files.push_back({*store, is_used ? *stand_ins : "", spare});
    if (is_used) result.in_use[name] = {directory, origin};
  }
  // By which a profile knows to tell its agent that it is logged in.
  for (const auto& [name, login] : result.in_use)
    result.variables.push_back({"HUTCH_LOGIN", name, false, login.origin});
  return result;
}

}  // namespace hutch::planner
