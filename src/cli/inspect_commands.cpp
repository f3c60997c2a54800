#include <algorithm>
#include <cmath>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/project_policy.h"
#include "config/merge.h"
#include "config/quantities.h"
#include "inspect/audit.h"
#include "inspect/features.h"
#include "inspect/launch_time.h"
#include "inspect/mount_table.h"
#include "inspect/setup.h"
#include "plan/json.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

namespace json = boost::json;
using plan::json_text;
using plan::json_texts;

std::string ms_text(double milliseconds) { return sys::format("{} ms", std::lround(milliseconds)); }

json::object receipt_of(const inspect::ProfileAudit& audit) {
  json::array sockets;
  for (const auto& found : audit.endpoints) {
    sockets.push_back({{"path", json_text(found.path)},
                       {"type", found.is_socket ? "socket" : "fifo"},
                       {"granted", found.granted},
                       {"blocked_by_landlock", found.blocked}});
  }
  return {{"profile", json_text(audit.profile)},
          {"ok", audit.ok()},
          {"sockets", sockets},
          {"unlisted", json_texts(audit.unlisted)},
          {"faults", json_texts(audit.faults)},
          {"skipped", audit.skipped.empty() ? json::value() : json_text(audit.skipped)},
          {"entries", audit.entries},
          {"time_ms", std::lround(audit.milliseconds)}};
}

void add_rows(const inspect::ProfileAudit& audit, std::vector<Strings>& rows) {
  if (!audit.skipped.empty()) {
    rows.push_back({audit.profile, "skipped", audit.skipped});
    return;
  }
  rows.push_back(
      {audit.profile, audit.ok() ? "ok" : "FAILED",
       sys::format("{} in {}", sys::counted(audit.entries, "entry", "entries"), ms_text(audit.milliseconds))});
  for (const auto& found : audit.endpoints) {
    const std::string verdict =
        found.granted
            ? "granted"
            : sys::format("{}{}; to remove it: --hide {}", "not granted, and Landlock ",
                          found.blocked ? "still blocks it" : "does not block it", sys::shell_word(found.path));
    rows.push_back({"", found.is_socket ? "socket" : "FIFO", sys::format("{}: {}", found.path, verdict)});
  }
  for (const auto& path : audit.unlisted) rows.push_back({"", "unlisted", path + " can be entered but not listed"});
  for (const auto& fault : audit.faults) rows.push_back({"", "blind", fault});
}

json::object finding_json(const inspect::Finding& finding) {
  Strings words;
  for (const auto& option : finding.lack.fix) {
    words.push_back("--" + option.flag);
    if (!option.value.empty()) words.push_back(option.value);
  }
  const std::string server = words.empty() ? "" : finding.lack.fix[0].server;
  const json::value fix = words.empty() ? json::value() : json_texts(words);
  return {{"kind", name_of(finding.kind)},
          {"problem", json_text(finding.lack.problem)},
          {"fix", server.empty() ? fix : json::value()},
          {"mcp", server.empty() ? json::value() : json::object{{"name", server}, {"fix", fix}}},
          {"doubted", finding.lack.is_doubted && !words.empty()}};
}

int check_agent(Arguments arguments) {
  const auto caller = config::Caller::current();
  const std::string agent = arguments.operands[0];
  const Strings command = config::command_of(agent, caller);
  if (command.empty())
    throw sys::Error(sys::format("the profile {} is no agent; `hutch profiles` lists them", sys::shell_word(agent)));
  arguments.settings.push_back(config::Setting::flag(config::Key::profile, agent));
  arguments.settings.push_back(config::Setting::flag(config::Key::repo, "true"));
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  const auto findings =
      inspect::check_setup(command[0], [&] { return ProjectPolicy(arguments, facts).make_plan(facts); }, facts);

  bool ok = true;
  json::array list;
  std::vector<Strings> rows;
  for (const auto& finding : findings) {
    const auto& [kind, lack] = finding;
    ok &= kind != inspect::Finding::Kind::refused && kind != inspect::Finding::Kind::missing;
    list.push_back(finding_json(finding));
    rows.push_back({std::string(name_of(kind)), lack.problem});
    if (lack.fix.empty()) continue;
    rows.push_back({"", sys::format("-> {}hutch grant --save {}", lack.is_doubted ? "if you set that up: " : "",
                                    plan::text_of(lack.fix, caller.home))});
  }
  if (ok) rows.push_back({"ok", sys::format("hutch knows of nothing that {} would lack here", agent)});
  print_listing(arguments.has("json"),
                {{"version", 1}, {"hutch", HUTCH_VERSION}, {"agent", json_text(agent)}, {"ok", ok}, {"findings", list}},
                rows);
  return ok ? 0 : 1;
}

}  // namespace

int doctor_command(const Arguments& arguments) {
  if (!arguments.operands.empty()) return check_agent(arguments);
  if (!arguments.settings.empty()) throw sys::Error("the options of `run` need an agent: hutch doctor OPTIONS AGENT");
  const auto limit = arguments.get("max-setup-ms");
  const double max_setup_ms = limit ? static_cast<double>(config::parse_count(*limit)) : 1000;
  const auto checks = inspect::check_features(config::Caller::current());
  const auto launch = inspect::judge_launch(inspect::time_governed_launch, max_setup_ms, inspect::read_own_mountinfo());
  const auto peer = inspect::time_bubblewrap(max_setup_ms);
  const bool ok =
      launch.ok && std::ranges::all_of(checks, [](const auto& check) { return check.ok || !check.required; });

  json::array list;
  std::vector<Strings> rows;
  for (const auto& check : checks) {
    list.push_back({{"id", check.id},
                    {"required", check.required},
                    {"ok", check.ok},
                    {"detail", json_text(check.detail)},
                    {"remedy", json_text(check.remedy)}});
    rows.push_back({check.ok ? "ok" : check.required ? "FAILED" : "missing", check.id, check.detail});
    if (!check.ok) rows.push_back({"", "", "-> " + check.remedy});
  }
  rows.push_back({launch.ok ? "ok" : "FAILED", "launch",
                  launch.ok ? sys::format("{} with {}", ms_text(launch.setup_ms), sys::counted(launch.mounts, "mount"))
                            : launch.problem});
  for (const auto& remedy : launch.remedies) rows.push_back({"", "", "-> " + remedy});
  json::value bubblewrap;
  if (peer) {
    bubblewrap = {{"version", json_text(peer->version)},
                  {"setup_ms", peer->milliseconds ? json::value(*peer->milliseconds) : json::value()},
                  {"advice", json_text(peer->advice)}};
    rows.push_back({"", "bubblewrap",
                    sys::format("{}: {}", peer->version,
                                peer->milliseconds ? ms_text(*peer->milliseconds) : "no launch within 5 s")});
    if (!peer->advice.empty()) rows.push_back({"", "", "-> " + peer->advice});
  }
  print_listing(arguments.has("json"),
                {{"version", 1},
                 {"hutch", HUTCH_VERSION},
                 {"ok", ok},
                 {"setup_ms", launch.setup_ms},
                 {"max_setup_ms", std::lround(max_setup_ms)},
                 {"mounts", launch.mounts},
                 {"dominant_prefix", json_text(launch.dominant_prefix)},
                 {"dominant_count", launch.dominant_count},
                 {"problem", json_text(launch.problem)},
                 {"remedies", json_texts(launch.remedies)},
                 {"checks", list},
                 {"bubblewrap", bubblewrap}},
                rows);
  return ok ? 0 : 1;
}

int audit_command(const Arguments& arguments) {
  const bool on_terminal = ::isatty(STDERR_FILENO) != 0;
  const auto show_progress = [&](const std::string& text) {
    if (on_terminal) sys::write_all(STDERR_FILENO, "\r\x1b[K" + sys::printable(text));
  };
  const auto caller = config::Caller::current();
  Arguments shared = arguments;  // The profiles are audited one by one.
  std::erase_if(shared.settings, [](const auto& setting) { return setting.key == config::Key::profile; });
  const sys::Paths saved = ProjectPolicy(shared, planner::Facts::of_host(sys::HostFiles(), caller)).saved;
  const inspect::Audit audit = inspect::audit(arguments.settings, saved, caller, show_progress);
  show_progress("");
  json::array profiles;
  std::vector<Strings> rows{{"the host", "",
                             sys::format("{} in {}", sys::counted(audit.baseline_entries, "entry", "entries"),
                                         ms_text(audit.baseline_milliseconds))}};
  for (const auto& profile : audit.profiles) {
    profiles.push_back(receipt_of(profile));
    add_rows(profile, rows);
  }
  print_listing(
      arguments.has("json"),
      {{"version", 1},
       {"ok", audit.ok()},
       {"baseline", {{"entries", audit.baseline_entries}, {"time_ms", std::lround(audit.baseline_milliseconds)}}},
       {"profiles", profiles}},
      rows);
  return audit.ok() ? 0 : 1;
}

int audit_inside_command(const Arguments& arguments) {
  print(inspect::answer_inside(arguments.operands[0]));
  return 0;
}

}  // namespace hutch::cli
