#include "supervisor/grants/live_grants.h"

#include <fcntl.h>

#include <algorithm>

#include "config/project_profile.h"
#include "plan/json.h"
#include "planner/files/layout.h"
#include "planner/live/explain.h"
#include "planner/live/limits_note.h"
#include "planner/live/live_stores.h"
#include "planner/mcp/passed_server.h"
#include "planner/packages/registries.h"
#include "sandbox/live_view.h"
#include "settings/secret_files.h"
#include "supervisor/grants/saved.h"
#include "supervisor/launch/registries.h"
#include "supervisor/registry/footprints.h"
#include "sys/format.h"

namespace hutch::supervisor {

LiveGrants::LiveGrants(sys::EventLoop& loop, Parts run) : loop_(loop), run_(run), requests_(run.launched.asking.wait) {
  requests_.on_new = [this](const plan::Request& request) { on_request(request); };
  requests_.on_change = [this] {
    review_requests();
    on_waiting(requests_.waiting());
  };
  run_.gateway.on_question = [this](const plan::Denial& denial) { hear_question(denial); };
  run_.servers.on_request = [this](plan::Request request) { requests_.add(std::move(request)); };
  run_.gateway.find_unlent = [this] {
    if (run_.policy.role) return decltype(plan::Lending::unlent){};  // An MCP server can't be lent them.
    const sys::HostFiles files;
    return planner::find_unlent_remotes(run_.policy, plan(), planner::Facts::of_host(files, run_.caller));
  };
  run_.gateway.improve_fix = [this](plan::Denial& denial) { offer_packages(denial); };
}

void LiveGrants::review_requests() {
  if (socket_) socket_->review();
}

void LiveGrants::take_requests(const RequestSocket::Judge& hooks) {
  if (std::ranges::count(plan().process.sockets, sys::Path(plan::Asking::folder)) == 0) return;
  if (!plan().asking.is_on && !plan().undo.is_on) return;  // The folder is there for the ssh-agent.
  socket_.emplace(loop_, run_.sandbox.root.get(), plan().asking.wait,
                  [this, hooks](const ipc::Plea& plea, bool is_new) {
                    return plea.checkpoint || plea.opens_dialog ? hooks(plea, is_new) : judge(plea, is_new);
                  });
}

std::optional<ipc::ControlMessage> LiveGrants::serve(const ipc::ControlMessage& message) {
  if (const auto* wanted = std::get_if<ipc::ChangeGrants>(&message)) return ipc::Changed{change(*wanted)};
  if (std::holds_alternative<ipc::WaitingRequests>(message)) return ipc::WaitingRequests{requests_.waiting()};
  if (std::holds_alternative<ipc::WhichProject>(message)) return ipc::WhichProject{plan().project};
  if (const auto* refusal = std::get_if<ipc::Refuse>(&message)) {
    refuse(refusal->request);
    return ipc::Changed{};
  }
  if (const auto* egress = std::get_if<plan::Egress>(&message)) {
    const sys::HostFiles files;
    auto next = planner::plan_egress(run_.policy, plan(), *egress, planner::Facts::of_host(files, run_.caller));
    apply(next, true);
    update_limits(next.notes);
    return ipc::Changed{next.notes};
  }
  const auto* why = std::get_if<ipc::Why>(&message);
  if (why == nullptr) return std::nullopt;
  if (run_.gateway.has_died && !why->subject.starts_with('/'))
    throw sys::Error("the network gateway has ended, so this sandbox reaches no host; start the run again");
  const sys::HostFiles files;
  if (!why->subject.starts_with('/')) find_registries();
  config::Policy policy = run_.policy;
  policy.name = plan().name;
  std::vector<uint16_t> served;
  for (const auto& [port, socket] : local_ports_of(run_.sandbox.init_pid())) served.push_back(port);
  for (const auto& listener : plan().network.listeners) {
    if (!listener.on_host()) std::erase(served, listener.port);
  }
  return planner::explain(why->subject, policy, plan(), planner::Facts::of_host(files, run_.caller), served);
}

Strings LiveGrants::change(const ipc::ChangeGrants& wanted) {
  if (wanted.grants.size() == 1 && wanted.grants[0].is_link()) return open_link(wanted.grants[0]);
  if (std::ranges::any_of(wanted.grants, &plan::Grant::is_link))
    throw sys::Error("--open can't be combined with other grants; give it alone");
  plan::Grants grants;
  for (const auto& grant : wanted.grants)
    grants.push_back(grant.lends() ? grant : config::spelled_out(grant, plan().project, run_.caller));
  const sys::HostFiles files;
  const auto saved = wanted.saves ? std::optional(Saved(run_.caller, files, plan().project)) : std::nullopt;
  if (saved) saved->check(as_settings(grants));
  const bool is_for_server = !grants.empty() && !grants[0].server.empty();
  Strings notes = is_for_server ? run_.servers.change(grants, wanted.revokes) : change_own(grants, wanted.revokes);
  for (const auto& grant : is_for_server ? grants : plan::Grants{})
    run_.report.granted.push_back({grant, plan::timestamp(), wanted.revokes});
  // A rule for the host has ended the connections that waited for --packages too.
  const bool installs_wait = std::ranges::any_of(held_for_packages_, [&](const auto& grant) { return !has(grant); });
  requests_.reword([this](plan::Request& request) {
    const plan::Grant& first = request.grants.at(0);
    if (first.is_link() && first.server.empty()) request.reason = describe_link(first.value);
  });
  requests_.settle([&](const plan::Grant& grant) {
    if (grant.kind == plan::Grant::Kind::packages && grant.server.empty() && !installs_wait) return true;
    return has(grant) || (!wanted.revokes && std::ranges::count(grants, grant) > 0);
  });
  update_offers();
  try {
    if (saved) std::ranges::move(saved->add(as_settings(grants)), std::back_inserter(notes));
  } catch (const sys::Error& error) {
    throw sys::Error(sys::format("granted for this run, but not saved: {}", error.what()));
  }
  return notes;
}

Strings LiveGrants::change_own(plan::Grants grants, bool revokes) {
  Strings notes;
  for (auto& grant : grants) grant = revokes ? take_back_port(grant) : choose_port(grant, notes);
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, run_.caller);
  if (!revokes && !plan().network.packages.is_on &&
      std::ranges::count(grants, plan::Grant::Kind::packages, &plan::Grant::kind) > 0)
    run_.policy.packages.found = ask_for_registries(run_.policy, facts);
  planner::Widening next = (revokes ? planner::plan_revoke : planner::plan_grant)(run_.policy, plan(), grants, facts);
  if (!next.changed.empty()) {
    apply(next, !std::ranges::all_of(next.changed, &plan::Grant::is_path));
    for (const auto& grant : next.changed) run_.report.granted.push_back({grant, plan::timestamp(), revokes});
    update_limits(next.notes);
    on_change();
  }
  std::ranges::move(next.notes, std::back_inserter(notes));
  return notes;
}

std::string LiveGrants::pass_server(const std::string& written, Strings& warnings) try {
  // An editor passes the same ones for each session.
  if (const auto known = passed_servers_.find(written); known != passed_servers_.end()) return known->second;
  Strings taken = run_.servers.keys();
  for (const auto& server : plan().network.servers) taken.push_back(server.key);
  const sys::HostFiles files;
  auto passed =
      planner::plan_passed_server(written, run_.policy, plan(), taken, planner::Facts::of_host(files, run_.caller));
  warnings = std::move(passed.warnings);
  for (auto& server : passed.added.local) run_.servers.add(std::move(server));
  for (auto& server : passed.added.remote) {
    auto next = std::make_unique<plan::Plan>(plan());
    next->network.servers.push_back(std::move(server));
    next->network.listen_inside(plan::Listener::Role::mcp, plan::mcp_port);
    const std::vector<sys::Fd> sockets = run_.gateway.prepare(next->network);
    current_ = (with_latest_network_ = std::move(next)).get();
    run_.gateway.lend_anew(plan().network, "");
    run_.gateway.change_to(plan().network, sockets);
  }
  return passed_servers_[written] = passed.for_agent;
} catch (const sys::Error& error) {
  warnings.push_back(sys::format("an MCP server of the editor's was left out: {}", error.what()));
  return "";
}

// A path in the project stands for the same one in each of its worktrees.
std::vector<config::Setting> LiveGrants::as_settings(const plan::Grants& grants) const {
  std::vector<config::Setting> settings;
  for (const auto& grant : grants) {
    const bool is_inside = grant.is_path() && sys::is_within(grant.value, plan().project);
    const std::string value = is_inside ? "./" + sys::relative_path(grant.value, plan().project) : grant.value;
    settings.push_back(
        config::as_saved(config::Setting::flag(config::key_of(grant), value), plan().project, run_.caller));
    settings.back().server = grant.server;
  }
  return settings;
}

// Whatever can refuse comes before the first change.
void LiveGrants::apply(planner::Widening& next, bool changes_network) {
  const std::vector<sys::Fd> sockets =
      changes_network ? run_.gateway.prepare(next.plan.network) : std::vector<sys::Fd>{};
  const bool changes_view = std::ranges::any_of(next.changed, &plan::Grant::is_path);
  if (changes_view) note_covered(next);
  if (next.packages)
    add_stores(next.plan, next.packages->view, {.stores = next.packages->stores, .is_for_registries = true});
  if (next.lending) teach_git(next.plan, *next.lending);
  auto widened = std::make_unique<const plan::Plan>(std::move(next.plan));
  if (changes_view) {
    for (const auto& directory : widened->host_directories) sys::make_directories(directory);
    std::ranges::move(record_footprints(*widened), std::back_inserter(next.notes));
    run_.protections.prepare_for(*widened, next.view, next.guards);
    sandbox::change_view(run_.sandbox.mount_namespace.get(), next.view);
    run_.protections.extend(*widened, next.view);
  }
  current_ = widened.get();
  (changes_view ? with_latest_view_ : with_latest_network_) = std::move(widened);
  run_.report.unenforced = plan().unenforced;
  run_.policy = std::move(next.policy);
  if (next.lending || next.packages)
    run_.gateway.lend_anew(plan().network, next.lending ? next.lending->authorities : "");
  if (changes_network) run_.gateway.change_to(plan().network, sockets);
}

// None of this gives the command anything until the gateway has the new plan.
void LiveGrants::teach_git(plan::Plan& next, planner::LiveLending& lending) const {
  ipc::Authority order{.names = lending.new_hosts};
  for (const auto& step : lending.view.steps) {
    if (step.kind == plan::MountStep::Kind::data) order.stores.push_back({.target = step.target});
  }
  add_stores(next, lending.view, std::move(order));
  if (lending.git_config.empty()) return;
  sandbox::rewrite_file(run_.sandbox.mount_namespace.get(), sys::Path(plan::live_git_config), lending.git_config);
}

// Makes the change, once each of the order's stores has a new authority too.
void LiveGrants::add_stores(plan::Plan& next, plan::ViewChange& change, ipc::Authority order) const {
  const auto step_of = [&](const plan::TrustStore& store) -> plan::MountStep& {
    const auto found = std::ranges::find(change.steps, store.target, &plan::MountStep::target);
    return change.steps.at(found - change.steps.begin());
  };
  for (auto& store : order.stores) {
    // The same grant may have added another authority already.
    const plan::MountStep* latest = store.is_for_java ? nullptr : planner::generated_in(next, store.target);
    store.content = latest != nullptr ? latest->content : step_of(store).content;
  }
  for (auto& store : order.stores.empty() ? order.stores : run_.gateway.certify(order))
    step_of(store).content = std::move(store.content);
  for (const auto& step : change.steps) {
    std::erase_if(next.view.steps, [&](const auto& old) { return old.target == step.target; });
    planner::insert_step(next.view.steps, step);
  }
  if (!change.trees.empty()) sandbox::change_view(run_.sandbox.mount_namespace.get(), change);
}

void LiveGrants::find_registries() {
  if (std::exchange(knows_registries_, true)) return;
  const sys::HostFiles files;
  foresee_registries(run_.policy, planner::Facts::of_host(files, run_.caller), run_.gateway.command);
}

// A rule for its host would let the command publish, and lacks the user's login.
void LiveGrants::offer_packages(plan::Denial& denial) {
  if (denial.expected || denial.refusal.missing != rules::Refusal::Missing::host) return;
  find_registries();
  if (!planner::is_unlent_registry(run_.policy, denial.host, denial.port)) return;
  denial.refusal.reason =
      denial.refusal.reason.empty() ? "this host is one of your package registries" : denial.refusal.reason;
  denial.refusal.fix = "--packages";
  denial.refusal.missing = rules::Refusal::Missing::registry;
}

void LiveGrants::note_covered(planner::Widening& next) const {
  for (const auto& tree : next.view.trees) {
    const sys::Path& top = tree.top.step.target;
    const sys::Fd found =
        sys::try_open_exact(sys::relative_path(top, "/"), O_RDONLY | O_DIRECTORY, run_.sandbox.root.get());
    if (tree.top.private_holder.empty() || !found) continue;
    const auto is_the_commands = [&](const sys::DirectoryEntry& entry) {
      return std::ranges::none_of(plan().view.steps,
                                  [&](const auto& step) { return step.target.is_within(top / entry.name); });
    };
    if (std::ranges::any_of(sys::list_directory(".", found.get()), is_the_commands)) {
      next.notes.push_back(
          sys::format("your {} now covers what the command had written at that path, so that is lost when the run ends",
                      run_.caller.shown(top)));
    }
  }
}

void LiveGrants::update_limits(Strings& notes) const try {
  const sys::Path file(plan::limits_file);
  if (std::ranges::count(plan().view.steps, file, &plan::MountStep::target) > 0)
    sandbox::rewrite_file(run_.sandbox.mount_namespace.get(), file, planner::describe_limits(plan()));
} catch (const sys::Error& error) {
  notes.push_back(sys::format("{} is out of date: {}", plan::limits_file, error.what()));
}

// A path through a link is in the plan under another name.
bool LiveGrants::has(const plan::Grant& grant) const {
  if (!grant.server.empty() || grant.is_link()) return false;
  return planner::has_grant(plan(), as_published(grant)) ||
         (grant.is_path() && std::ranges::count(run_.report.granted, grant, &plan::Granted::grant) > 0);
}

void LiveGrants::refuse(uint32_t id) {
  const plan::Grants grants = requests_.refuse(id);
  if (!grants.at(0).server.empty()) {
    run_.servers.refuse(grants);
    return;
  }
  update_offers();  // Another may have room now.
  if (grants.size() != 1 || grants[0].is_link() || grants[0].kind == plan::Grant::Kind::publish) return;
  const bool is_for_packages = grants[0].kind == plan::Grant::Kind::packages;
  for (const auto& grant : is_for_packages ? std::exchange(held_for_packages_, {}) : grants)
    run_.gateway.decline({grant, true});
}

void LiveGrants::hear_question(const plan::Denial& denial) {
  const auto grant = plan::Grant::against(denial.refusal);
  if (!grant || has(*grant)) return;  // The gateway has yet to hear of that.
  plan::Denial offered = denial;
  if (run_.gateway.has_user()) offer_packages(offered);
  const bool installs = offered.refusal.missing == rules::Refusal::Missing::registry;
  if (installs && std::ranges::count(held_for_packages_, *grant) == 0) held_for_packages_.push_back(*grant);
  plan::Request request{.grants = {plan::Grant::against(offered.refusal).value()},
                        .is_connection = true,
                        .reason = "a connection to " + rules::host_port_text(denial.host, denial.port)};
  if (!denial.refusal.reason.empty()) request.cautions.push_back(denial.refusal.reason);
  if (installs) {
    request.cautions.push_back(
        sys::format("this lends your registries and their logins, for installs only; for anything else there: "
                    "hutch grant --allow {}",
                    sys::shell_word(denial.refusal.value)));
  } else if (grant->lends()) {
    request.cautions.push_back(
        sys::format("this lends your credentials for fetching the project's remotes; for another repository there: "
                    "hutch grant --allow {}",
                    sys::shell_word(denial.refusal.value)));
  }
  const auto outcome = requests_.add(std::move(request));
  if (outcome != Requests::Outcome::waiting) run_.gateway.decline({*grant, outcome == Requests::Outcome::refused});
}

// The asker learns nothing of the host's files from the answer, so only the network is checked beforehand.
std::optional<std::string> LiveGrants::judge(const ipc::Plea& plea, bool is_new) {
  if (!plea.link.empty()) return judge_link(plea.link);
  if (!plan().asking.is_on)
    return "this sandbox has no --ask; the user can run: hutch grant " + plan::text_of(plea.grants);
  plan::Grants missing;
  for (const auto& asked : plea.grants) {
    const plan::Grant grant = config::spelled_out(asked, plan().project, run_.caller);
    if (!has(grant) && std::ranges::count(missing, grant) == 0) missing.push_back(grant);
  }
  if (missing.empty()) return std::string(ipc::plea_granted);
  if (requests_.was_refused(missing)) return "the user said no";
  const auto waiting = requests_.waiting();
  if (!is_new) {
    return std::ranges::count(waiting, missing, &plan::Request::grants) > 0
               ? std::nullopt
               : std::optional<std::string>("the request no longer waits; for what the sandbox has now, read " +
                                            std::string(plan::limits_file));
  }
  plan::Grants network = missing;
  std::erase_if(network, std::mem_fn(&plan::Grant::is_path));
  const sys::HostFiles files;
  if (!network.empty()) planner::plan_grant(run_.policy, plan(), network, planner::Facts::of_host(files, run_.caller));
  const auto outcome = requests_.add({.grants = missing, .reason = plea.reason, .cautions = cautions_for(missing)});
  return outcome == Requests::Outcome::too_many
             ? std::optional<std::string>("too many requests wait for the user; ask again later")
             : std::nullopt;
}

Strings LiveGrants::cautions_for(const plan::Grants& grants) const {
  Strings cautions;
  const sys::HostFiles files;
  for (const auto& grant : grants) {
    if (grant.kind == plan::Grant::Kind::allow && grant.value.starts_with('*'))
      cautions.push_back(grant.value + " stands for many hosts");
    if (!grant.is_path()) continue;
    const sys::Resolved target = files.resolve(grant.value);
    const std::string name = run_.caller.shown(sys::Path(grant.value));
    if (!target.exists()) cautions.push_back(name + " does not exist");
    if (!target.links.empty()) cautions.push_back(sys::format("{} leads to {}", name, run_.caller.shown(target.path)));
    const auto entries =
        target.is_directory() ? sys::try_list_directory(target.path) : std::vector<sys::DirectoryEntry>{};
    if (grant.kind == plan::Grant::Kind::unhide || settings::is_in_credential_store(target.path) ||
        std::ranges::any_of(entries, [](const auto& entry) { return settings::is_credential_store(entry.name); }))
      cautions.push_back(name + " looks like it holds secrets");
  }
  return cautions;
}

}  // namespace hutch::supervisor
