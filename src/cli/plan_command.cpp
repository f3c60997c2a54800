#include "cli/commands.h"
#include "cli/output.h"
#include "policy/make_plan.h"
#include "protocol/json.h"

namespace hutch::cli {
namespace {

using protocol::Listener;

void print_section(std::string_view title, const std::vector<Strings>& rows) {
  if (rows.empty()) return;
  print("\n" + std::string(title) + "\n");
  print_table(rows, "  ");
}

std::vector<Strings> network_rows(const protocol::NetworkPlan& network) {
  if (!network.isolated) return {{"the host's, without isolation"}};
  std::vector<Strings> rows;
  for (const auto& rule : network.rules.deny) rows.push_back({"deny", rule.text(), rule.origin});
  for (const auto& rule : network.rules.allow)
    rows.push_back({"allow", rule.text() + (rule.port == 0 ? " (80, 443)" : ""), rule.origin});
  for (const auto& range : network.rules.addresses) rows.push_back({"address", range.text()});
  for (const auto& listener : network.listeners) {
    if (listener.role == Listener::Role::host_port) rows.push_back({"host port", std::to_string(listener.port)});
    if (listener.on_host())
      rows.push_back({"publish", std::to_string(listener.port) + ":" + std::to_string(listener.target)});
  }
  for (const auto& relay : network.relays) {
    rows.push_back({"relay", protocol::upstream_url(relay), relay.origin});
    for (const auto& route : relay.routes) rows.push_back({"", "  " + route.text()});
  }
  if (rows.empty()) rows.push_back({"none"});
  return rows;
}

std::vector<Strings> process_rows(const protocol::Plan& plan) {
  const protocol::Limits& limits = plan.limits;
  std::vector<Strings> rows;
  const auto add = [&](bool present, const char* name, const std::string& value) {
    if (present) rows.push_back({name, value});
  };
  add(limits.timeout.count() != 0, "timeout", std::to_string(limits.timeout.count()) + " ms");
  add(limits.memory != 0, "memory", size_text(limits.memory));
  add(limits.pids != 0, "pids", std::to_string(limits.pids));
  add(limits.cpus != 0, "cpus", std::to_string(limits.cpus).substr(0, 4));
  add(limits.tmp_size != 0, "tmp size", size_text(limits.tmp_size));
  add(!limits.cgroup_parent.empty(), "cgroup", limits.cgroup_parent);
  add(plan.process.filter != protocol::SyscallFilter::standard, "nested", "user namespaces are permitted");
  add(!plan.process.wrapper.empty(), "exec wrapper", plan.process.wrapper);
  add(!plan.process.killer.empty(), "exec killer", plan.process.killer);
  return rows;
}

void print_plan(const protocol::Plan& plan, const policy::Caller& caller) {
  print_table({{"project", caller.shown(plan.project) + " (" + plan.project_mode + ")"},
               {"profiles", sys::join(plan.profiles, ", ")}});
  std::vector<Strings> rows;
  for (const auto& step : plan.view.steps) {
    const bool moved =
        !step.source.empty() && step.source != step.target && step.label != "state" && step.label != "project";
    rows.push_back({protocol::access_of(step), step.label,
                    caller.shown(step.target) + (moved ? " -> " + step.source : ""), step.origin});
  }
  print_section("files", std::exchange(rows, {}));
  for (const auto& skipped : plan.skipped) rows.push_back({caller.shown(skipped.path), skipped.reason, skipped.origin});
  print_section("skipped", std::exchange(rows, {}));
  for (const auto& variable : plan.process.environment)
    rows.push_back({variable.name + (variable.passed ? " (passed)" : "=" + variable.value), variable.origin});
  print_section("environment", std::exchange(rows, {}));
  print_section("network", network_rows(plan.network));
  print_section("process", process_rows(plan));
  for (const auto& gap : plan.unenforced) rows.push_back({gap.id, gap.reason + "; fix: " + gap.fix});
  print_section("unenforced", std::exchange(rows, {}));
  for (const auto& hint : plan.hints) rows.push_back({hint});
  print_section("notes", rows);
}

}  // namespace

int plan_command(const Arguments& arguments) {
  const auto caller = policy::Caller::current();
  const protocol::Plan plan = policy::make_plan(arguments.settings, caller);
  if (arguments.has("json")) {
    print(protocol::to_json(plan));
  } else {
    print_plan(plan, caller);
  }
  return 0;
}

int profiles_command(const Arguments& arguments) {
  const auto caller = policy::Caller::current();
  if (!arguments.operands.empty()) {
    print(policy::find_profile(arguments.operands[0], caller, caller.directory).text);
    return 0;
  }
  std::vector<Strings> rows{{"NAME", "KIND", "FROM", "DESCRIPTION"}};
  for (const auto& name : policy::profile_names(caller)) {
    try {
      const policy::Profile profile = policy::parse_profile(policy::find_profile(name, caller, caller.directory));
      rows.push_back({name, profile.is_base ? "base" : "add-on", profile.file.empty() ? "built in" : "yours",
                      profile.description});
    } catch (const std::exception& error) {
      rows.push_back({name, "broken", "yours", error.what()});
    }
  }
  print_table(rows);
  return 0;
}

}  // namespace hutch::cli
