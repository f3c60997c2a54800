#include <algorithm>

#include "cli/commands.h"
#include "cli/mcp_commands.h"
#include "cli/output.h"
#include "ipc/streams.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "planner/credentials/logins.h"
#include "planner/credentials/remotes.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "planner/programs/advice.h"
#include "settings/guarded_io.h"
#include "settings/stand_ins.h"
#include "supervisor/run.h"
#include "sys/error.h"
#include "sys/temporary.h"

namespace hutch::cli {
namespace {

config::Asked<config::RelaySpec> issuer_in(const config::Policy& policy, const std::string& agent) {
  const auto& relays = policy.network.relays;
  const auto found = std::ranges::find_if(relays, [](const auto& relay) { return !relay.value.login_command.empty(); });
  if (found == relays.end()) {
    throw sys::Error(
        sys::format("the profile {} has no login; claude, codex and gemini have one", sys::shell_word(agent)));
  }
  plan::check_name(found->value.secret_login, "secret.login of a relay with login_command");
  return *found;
}

// The old login stays until the new one is whole.
void keep_login(const sys::Path& directory, const std::string& tokens, const std::string& stand_ins) {
  sys::make_directories(directory);
  const sys::Fd lock = sys::lock_directory(directory);
  sys::replace_file(directory / plan::login_tokens_file, tokens);
  sys::replace_file(directory / plan::login_stand_ins_file, stand_ins);
}

}  // namespace

// The agent's own login runs in a sandbox that has no project, and whose state is then thrown away.
int login_command(const Arguments& arguments) {
  if (arguments.has("mcp")) return log_in_to_server(arguments);
  if (arguments.operands.empty()) throw sys::Error("usage: hutch login AGENT [ARGS...], or hutch login --mcp NAME");
  ipc::check_streams({0, 1, 2});
  const auto caller = config::Caller::current();
  const std::string& agent = arguments.operands[0];
  auto flags = arguments.settings;
  flags.push_back(config::Setting::flag(config::Key::profile, agent));
  flags.push_back(config::Setting::flag(config::Key::project_mode, "none"));
  supervisor::RunRequest request{.caller = caller, .policy = config::make_policy(flags, caller)};
  const auto issuer = issuer_in(request.policy, agent);
  const std::string& name = issuer.value.secret_login;
  for (const auto& [word, fix] : issuer.value.login_refusals) {
    if (sys::contains(arguments.operands, word)) {
      throw sys::Error(
          sys::format("`hutch login {}` can't keep the kind of login that {} makes; {}", agent, word, fix));
    }
  }

  const sys::Path directory = plan::login_directory(caller.state_directory, name);
  sys::make_directories(directory.parent());
  const sys::TemporaryDirectory staging(directory.parent() / ("." + name));
  const sys::TemporaryDirectory place(sys::get_env("TMPDIR").value_or("/tmp") + "/hutch-login");
  request.policy.files.project = place.path();
  request.policy.lending.new_login = name;
  // A sign-in takes more of the vendor's routes, and has no project to give away.
  for (const auto& relay : std::vector(request.policy.network.relays)) {
    const auto url = relay.value.secret_login == name ? git::parse_url(relay.value.upstream + "/") : std::nullopt;
    if (url) {
      config::add_grant(request.policy,
                        {plan::Grant::Kind::allow, rules::host_port_text(url->host, url->port == 0 ? 443 : url->port)},
                        plan::Origin::hutch("hutch login"), caller);
    }
  }
  request.policy.lending.new_login_directory = sys::Path(staging.path());
  request.command = issuer.value.login_command;
  request.command.insert(request.command.end(), arguments.operands.begin() + 1, arguments.operands.end());

  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  plan::Plan plan = planner::make_plan(request.policy, facts);
  request.explain_missing = [&] {
    const auto explanation = planner::explain_missing_command(request.command[0], flags, plan, facts);
    return explanation ? "; " + *explanation : "";
  };
  const auto store = planner::login_store(issuer, planner::make_site(request.policy, facts, plan.project),
                                          planner::Layout(plan.view.steps));
  const int status = supervisor::run(plan, request).exit_code;
  const std::string stand_ins = store ? settings::read_exactly(*store).value_or("") : "";
  sys::remove_tree(plan::project_state_directory(plan.state_directory, plan.project));

  const auto tokens = sys::try_read_file(sys::join_path(staging.path(), plan::login_tokens_file));
  if (!tokens || !settings::holds_stand_ins(stand_ins)) {
    sys::tell("the login did not finish, so nothing has changed");
    return status != 0 ? status : 1;
  }
  keep_login(directory, *tokens, stand_ins);
  sys::tell(sys::format("{0} is logged in for all projects, and its tokens stay outside; to end that: hutch logout {0}",
                        agent));
  return 0;
}

int logout_command(const Arguments& arguments) {
  if (arguments.has("mcp")) return log_out_of_server(arguments);
  if (arguments.operands.empty()) throw sys::Error("usage: hutch logout AGENT, or hutch logout --mcp NAME");
  const auto caller = config::Caller::current();
  const std::string& agent = arguments.operands[0];
  const auto issuer =
      issuer_in(config::make_policy({config::Setting::flag(config::Key::profile, agent)}, caller), agent);
  const sys::Path directory = plan::login_directory(caller.state_directory, issuer.value.secret_login);
  // What a login that was killed half-way has left.
  for (const auto& entry : sys::list_directory(directory.parent())) {
    if (entry.name.starts_with("." + directory.name() + "-")) sys::remove_tree(directory.parent() / entry.name);
  }
  if (!sys::try_lstat(directory)) {
    sys::tell(sys::format(
        "hutch has no login for {}; to remove logins that were made inside a sandbox: hutch gc --state", agent));
    return 0;
  }
  const sys::Fd lock = sys::lock_directory(directory);
  sys::remove_tree(directory);
  sys::tell("the tokens are removed, and running sandboxes have lost them too; only the vendor's site can revoke them");
  return 0;
}

int confirm_command(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  std::vector flags{config::Setting::flag(config::Key::repo, "true")};
  if (const auto project = arguments.get("project"))
    flags.push_back(config::Setting::flag(config::Key::project, project->value));
  const config::Policy policy = config::make_policy(flags, caller);
  const planner::Site site = planner::make_site(policy, facts, planner::find_project(policy, facts).top.path);
  planner::Notes ignored;
  const auto remotes = planner::find_remotes(site, planner::find_checkout(policy, site, "", ignored));

  std::vector<Strings> rows{{"REMOTE", "USE", "URL", "CONFIRMED"}};
  std::vector<git::Remote> named;
  for (const auto* list : {&remotes.confirmed, &remotes.unconfirmed}) {
    for (const auto& remote : *list) {
      const bool is_confirmed = list == &remotes.confirmed && (!remote.is_for_push || remotes.takes_pushes(remote));
      rows.push_back({remote.name, remote.is_for_push ? "push" : "fetch", remote.url, is_confirmed ? "yes" : "no"});
      if (sys::contains(arguments.operands, remote.url) && !(remote.is_for_push && arguments.has("fetch")))
        named.push_back(remote);
    }
  }
  if (arguments.operands.empty()) {
    print_table(rows);
    return 0;
  }
  // By URL: what a name stands for is the command's to choose.
  for (const auto& url : arguments.operands) {
    if (std::ranges::count(named, url, &git::Remote::url) == 0) {
      throw sys::Error(sys::format("{} is not the URL of one of this project's remotes; `hutch confirm` lists them",
                                   sys::shell_word(url)));
    }
  }
  sys::make_directories(remotes.record.parent());
  const sys::Fd lock = sys::lock_directory(remotes.record.parent());
  sys::replace_file(remotes.record, planner::with_remotes(sys::try_read_file(remotes.record).value_or(""), named,
                                                          remotes.usual_name, true));
  for (const auto& remote : named) {
    sys::tell(sys::format("from the next run on, your credentials can {} {}", remote.is_for_push ? "push to" : "fetch",
                          remote.url));
  }
  return 0;
}

}  // namespace hutch::cli
