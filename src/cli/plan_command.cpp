#include "cli/commands.h"
#include "cli/output.h"
#include "cli/project_policy.h"
#include "config/project_profile.h"
#include "git/layout.h"
#include "plan/json.h"
#include "settings/referrals.h"
#include "settings/refresh.h"
#include "supervisor/grants/saved.h"

namespace hutch::cli {
namespace {

using plan::Listener;

void print_section(std::string_view title, const std::vector<Strings>& rows) {
  if (rows.empty()) return;
  print(sys::format("\n{}\n", title));
  print_table(rows, "  ");
}

std::string describe_carrier(const plan::Relay& relay) {
  if (relay.cloud.kind == plan::Relay::Cloud::Kind::aws)
    return sys::format("a signature for {} in {}", relay.cloud.service, relay.cloud.region);
  return relay.parameter.empty() ? relay.header : "the parameter " + relay.parameter;
}

void add_package_rows(const plan::Packages& packages, std::vector<Strings>& rows) {
  for (const auto& registry : packages.registries) {
    const bool is_closed = packages.before && !plan::has_dates(registry.ecosystem);
    rows.push_back({sys::format("{} registry", name_of(registry.ecosystem)),
                    registry.url() + (is_closed            ? ", closed for want of dates"
                                      : registry.has_login ? ", with your login"
                                                           : ""),
                    registry.source});
  }
  if (packages.before) rows.push_back({"packages before", plan::time_text(*packages.before), packages.origin.text});
}

std::vector<Strings> network_rows(const plan::NetworkPlan& network) {
  if (!network.isolated) return {{"the host's, without isolation"}};
  std::vector<Strings> rows;
  for (const auto& rule : network.rules.deny) rows.push_back({"deny", rule.text(), rule.origin});
  for (const auto& rule : network.rules.allow)
    rows.push_back({"allow", rule.text() + (rule.port == 0 ? " (80, 443)" : ""), rule.origin});
  for (const auto& range : network.rules.addresses) rows.push_back({"address", range.text()});
  for (const auto& listener : network.listeners) {
    if (listener.role == Listener::Role::host_port && listener.address.is_v4())
      rows.push_back({"host port", std::to_string(listener.port)});
    if (listener.on_host()) rows.push_back({"publish", sys::format("{}:{}", listener.port, listener.target)});
  }
  for (const uint16_t port : network.callback_ports)
    rows.push_back({"publish", sys::format("{}, while something inside listens on it", port)});
  for (const auto& quiet : network.quiet) rows.push_back({"quiet", quiet.text(), quiet.rule.origin});
  if (!network.log.empty()) rows.push_back({"log", network.log});
  for (const auto& relay : network.relays) {
    rows.push_back({relay.intercepts ? "intercept" : "relay", plan::upstream_url(relay), relay.origin.text});
    if (relay.secret.exists())
      rows.push_back({"", sys::format("  {} from {}", describe_carrier(relay), plan::describe_source(relay.secret))});
    if (relay.own_credential == plan::Relay::OwnCredential::passed_on)
      rows.push_back({"", "  or the command's own credential"});
    if (!relay.ca_file.empty()) rows.push_back({"", "  trusting " + relay.ca_file.text()});
    for (const auto& route : relay.routes) rows.push_back({"", "  " + route.text()});
    for (const auto& action : relay.cloud.actions) rows.push_back({"", "  the action " + action});
  }
  add_package_rows(network.packages, rows);
  if (rows.empty()) rows.push_back({"none"});
  return rows;
}

std::vector<Strings> lending_rows(const plan::Lending& lending, const config::Caller& caller) {
  std::vector<Strings> rows;
  for (const auto& remote : lending.remotes)
    rows.push_back({remote.takes_pushes ? "git fetch, push" : "git fetch", remote.url});
  for (const auto& pattern : lending.push_patterns) {
    rows.push_back(
        {"pushes to",
         pattern + (sys::contains(lending.force_patterns, pattern) ? ", and may drop anyone's commits" : "")});
  }
  if (lending.has_ssh_remote()) rows.push_back({"git's ssh", lending.ssh_command});
  if (lending.signer)
    rows.push_back({"git sign", sys::format("{}, by {}", caller.shown(lending.signer->key), lending.signer->program)});
  for (const auto& key : lending.ssh_keys) rows.push_back({"ssh key", caller.shown(key.file)});
  return rows;
}

std::vector<Strings> server_rows(const plan::Plan& plan, const config::Caller& caller) {
  std::vector<Strings> rows;
  const auto add_tools = [&](const plan::ToolLimit& tools) {
    for (const auto& list : tools.allowed) rows.push_back({"", "  only the tools " + sys::shell_words(list)});
    if (!tools.refused.empty()) rows.push_back({"", "  not the tools " + sys::shell_words(tools.refused)});
  };
  for (const auto& server : plan.servers) {
    rows.push_back({server.name, server.shown});
    rows.push_back({"", sys::format("  in a sandbox of its own, from {}{}", caller.shown(server.directory),
                                    server.gets_secrets ? "" : ", with no secret")});
    add_tools(server.tools);
  }
  for (const auto& server : plan.network.servers) {
    rows.push_back({server.name, "through a relay to " + rules::host_port_text(server.host, server.port)});
    add_tools(server.tools);
  }
  return rows;
}

std::vector<Strings> process_rows(const plan::Plan& plan) {
  const plan::Limits& limits = plan.limits;
  std::vector<Strings> rows;
  const auto add = [&](bool present, const char* name, const std::string& value) {
    if (present) rows.push_back({name, value});
  };
  add(limits.timeout.count() != 0, "timeout", sys::format("{} ms", limits.timeout.count()));
  add(limits.memory != 0, "memory", sys::size_text(limits.memory));
  add(limits.pids != 0, "pids", std::to_string(limits.pids));
  add(limits.cpus != 0, "cpus", sys::format("{}", limits.cpus));
  for (const auto& step : plan.view.steps) {
    add(std::ranges::count(limits.folders, step.target) > 0, "tmp size",
        sys::format("{} in {}", sys::size_text(step.size), step.target));
  }
  add(!limits.cgroup_parent.empty(), "cgroup", limits.cgroup_parent);
  add(plan.process.filter != plan::SyscallFilter::standard, "nested", "user namespaces are permitted");
  add(plan.speaks_acp, "editor", "its protocol is filtered, and its files and terminals are withheld");
  add(plan.network.ide.has_value(), "editor", "it gives selections, diagnostics and diffs of the project");
  add(plan.paste.has_value(), "paste", "Ctrl-V brings in the clipboard's image");
  add(plan.may_set_clipboard, "clipboard", "the command may set it");
  if (plan.image) rows.push_back({"image", sys::format("{} {}", plan.image->name, plan.image->digest)});
  add(plan.process.is_root, "root",
      plan.process.other_ids ? "with other users, from your subordinate ids"
                             : "alone: changes of owner, user and group are faked");
  add(plan.containers.has_value(), "containers", "a private engine");
  add(plan.process.directory != plan.project, "directory", plan.process.directory);
  add(plan.asking.is_on, "ask",
      sys::format("{} for {} s; ctrl-{} opens the prompt",
                  plan.network.asks() ? "other connections and requests wait" : "requests wait",
                  plan.asking.wait.count() / 1000, plan.asking.key));
  add(plan.undo.is_on, "undo",
      sys::format("checkpoints of up to {} in all, kept for {} h", sys::size_text(plan.undo.bounds.size),
                  std::chrono::duration_cast<std::chrono::hours>(plan.undo.bounds.keep).count()));
  add(!plan.learn_file.empty(), "learn", plan.learn_file);
  add(!plan.report_file.empty(), "report", plan.report_file);
  add(!plan.process.wrapper.empty(), "exec wrapper", plan.process.wrapper);
  add(!plan.process.killer.empty(), "exec killer", plan.process.killer);
  return rows;
}

std::vector<Strings> import_rows(const plan::Plan& plan, const config::Caller& caller) {
  std::vector<Strings> rows;
  for (const auto& import : plan.imports) {
    if (import.files.empty()) continue;
    rows.push_back({caller.shown(import.target), sys::counted(import.files.size(), "file"), import.origin.text});
    for (const auto& file : import.files) {
      for (const auto& secret : file.withheld) {
        const std::string way = settings::way_to_pass(file.target, secret);
        rows.push_back({"  withheld", sys::format("{}: {}{}", caller.shown(file.target), secret,
                                                  way.empty() ? "" : "; to pass it, " + way)});
      }
    }
  }
  return rows;
}

void print_plan(const plan::Plan& plan, const config::Caller& caller) {
  print_table({{"project", sys::format("{} ({})", caller.shown(plan.project), name_of(plan.project_mode))},
               {"profiles", sys::join(plan.profiles, ", ")}});
  std::vector<Strings> rows;
  for (const auto& step : plan.view.steps) {
    const bool is_moved = step.purpose == plan::Purpose::socket && step.source != step.target;
    const std::string from = step.kind == plan::MountStep::Kind::symlink ? step.content
                             : is_moved                                  ? step.source.text()
                                                                         : "";
    rows.push_back({plan::access_of(step), std::string(kind_of(step)),
                    caller.shown(step.target) + (from.empty() ? "" : " -> " + from), step.origin.text});
  }
  print_section("files", std::exchange(rows, {}));
  print_section("imported", import_rows(plan, caller));
  for (const auto& skipped : plan.skipped)
    rows.push_back({caller.shown(skipped.path), skipped.reason, skipped.origin.text});
  print_section("skipped", std::exchange(rows, {}));
  for (const auto& variable : plan.process.environment)
    rows.push_back({variable.name + (variable.passed ? " (passed)" : "=" + variable.value), variable.origin.text});
  print_section("environment", std::exchange(rows, {}));
  print_section("network", network_rows(plan.network));
  print_section("credentials", lending_rows(plan.network.lending, caller));
  print_section("MCP servers", server_rows(plan, caller));
  print_section("process", process_rows(plan));
  for (const auto& gap : plan.unenforced) rows.push_back({gap.id, sys::format("{}; fix: {}", gap.reason, gap.fix)});
  print_section("unenforced", std::exchange(rows, {}));
  for (const auto& warning : plan.warnings) rows.push_back({warning});
  for (const auto& hint : plan.hints) rows.push_back({hint});
  print_section("notes", rows);
}

}  // namespace

int plan_command(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  plan::Plan plan = ProjectPolicy(arguments, facts).make_plan(facts);
  // A launch reads the files of an imported directory only when they have changed.
  for (auto& import : plan.imports) {
    for (auto& file : import.files) file.withheld = settings::imported_content(file).withheld;
  }
  if (arguments.has("json")) {
    print(plan::to_json(plan));
  } else {
    print_plan(plan, caller);
  }
  return 0;
}

int profiles_command(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  if (!arguments.operands.empty()) {
    print(config::find_profile(arguments.operands[0], caller).text);
    return 0;
  }
  std::vector<Strings> rows{{"NAME", "KIND", "FROM", "DESCRIPTION"}};
  for (const auto& name : config::profile_names(caller)) {
    try {
      const config::Profile profile = config::parse_profile(config::find_profile(name, caller));
      rows.push_back({name,
                      profile.is_base           ? "base"
                      : profile.command.empty() ? "add-on"
                                                : "agent",
                      profile.file.empty() ? "built in" : "yours", profile.description});
    } catch (const std::exception& error) {
      rows.push_back({name, "broken", "yours", error.what()});
    }
  }
  const sys::HostFiles files;
  const sys::Path here = files.resolve(caller.directory).path;
  const sys::Path top = git::find_work_tree(files, here, files.resolve(caller.home).path, caller.uid).value_or(here);
  const supervisor::Saved saved(caller, files, files.exists(config::project_profile_path(caller, here)) ? here : top);
  const sys::Path own = saved.main_file();
  // Programs read this table, so it has only what -p takes.
  for (const auto& file : supervisor::Saved(caller).files())
    rows.push_back({file, "add-on", "yours", "Saved for all projects"});
  for (const auto& file : saved.files()) rows.push_back({file, "add-on", "yours", "This project's own profile"});
  print_table(rows);
  if (!files.exists(own))
    sys::tell("`hutch grant --save` would write this project's own profile, " + caller.pasted(own));
  return 0;
}

}  // namespace hutch::cli
