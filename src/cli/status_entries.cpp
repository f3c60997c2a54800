#include "cli/status_entries.h"

#include <algorithm>

#include "plan/json.h"

namespace hutch::cli {
namespace {

using supervisor::Record;

std::string command_for(std::string_view verb, const std::string& name) {
  return sys::format("hutch {} {}", verb, sys::shell_word(name));
}

std::string shortened(const std::string& text, size_t most) {
  std::string shown = sys::printable(text);
  if (shown.size() <= most) return shown;
  while ((shown[most] & 0xC0) == 0x80) --most;
  return shown.substr(0, most) + "...";
}

bool is_unchanged(const std::optional<Changes>& changes) {
  return changes && changes->problem.empty() && changes->files == 0 && !changes->has_notes;
}

std::string describe_changes(const std::optional<Changes>& changes) {
  if (!changes) return "its changes have not been counted yet";
  if (!changes->problem.empty()) return "its changes can't be counted: " + changes->problem;
  if (changes->files == 0) return changes->has_notes ? "only git's data or ignored files changed" : "no changes";
  constexpr size_t most_named = 3;
  Strings names;
  for (size_t i = 0; i < most_named && i < changes->files; ++i) names.push_back(shortened(changes->paths[i], 60));
  if (changes->files > most_named) names.back() += sys::format(" and {} more", changes->files - most_named);
  return sys::format("{} changed (+{} -{}): {}", sys::counted(changes->files, "file"), changes->insertions,
                     changes->deletions, sys::listed(names));
}

bool can_attach(const LiveState& live) {
  return live.record.terminal != supervisor::Presence::none && live.trouble == LiveState::Trouble::none;
}

Strings next_for(const Overview::Sandbox& sandbox) {
  const auto& [live, changes] = sandbox;
  const Record& run = live.record;
  if (live.trouble == LiveState::Trouble::suspended) return {"fg"};
  if (!std::ranges::all_of(live.requests, &plan::Request::is_offer)) return {command_for("requests", run.name)};
  // One that is on a screen already is better not taken from there.
  const bool has_diff = run.history != Record::History::none && !is_unchanged(changes);
  if (can_attach(live) && (run.terminal == supervisor::Presence::detached || live.is_in_dialog || !has_diff))
    return {command_for("attach", run.name)};
  if (has_diff) return {command_for("diff", run.name)};
  return {command_for(live.has_log ? "logs" : "stop", run.name)};
}

// A held file lands only if it is named, and `apply` reads a relative path from the caller's directory.
std::string landing_for(const Overview::Draft& draft, const config::Caller& caller) {
  constexpr size_t most_named = 3;
  const auto& [row, changes] = draft;
  if (!row.is_held) return command_for("apply", row.name);
  if (!changes || changes->files == 0 || changes->files > most_named) return command_for("apply -i", row.name);
  Strings paths;
  for (const auto& path : changes->paths) {
    const bool is_near = caller.directory.text() == row.project && !path.starts_with('-');
    paths.push_back(is_near ? path : sys::join_path(row.project, path));
  }
  return command_for("apply", row.name) + " " + sys::shell_words(paths);
}

Strings next_for(const Overview::Draft& draft, const config::Caller& caller) {
  // It may still have a conversation, or containers.
  if (is_unchanged(draft.changes)) return {command_for(draft.row.is_held ? "discard" : "resume", draft.row.name)};
  return {command_for("diff", draft.row.name), landing_for(draft, caller)};
}

Strings next_for(const supervisor::Ending& ending) { return {command_for("logs", ending.name)}; }

std::string next_line(const Strings& commands) { return "next: " + sys::join(commands, ", then "); }

std::string place_of(const std::string& project, const Overview& overview) {
  return sys::printable(project) == sys::printable(overview.project)
             ? ""
             : ", in " + sys::relative_path(sys::printable(project), sys::printable(overview.project));
}

StatusEntry entry_of(const Overview::Sandbox& sandbox) {
  const LiveState& live = sandbox.live;
  const Record& run = live.record;
  StatusEntry entry{.name = run.name,
                    .kind = std::string(live.state_name()),
                    .about = run.command.empty() ? "a program's sandbox" : shortened(sys::shell_words(run.command), 40),
                    .is_live = true,
                    .can_attach = can_attach(live),
                    .has_requests = !live.requests.empty()};
  if (run.history == Record::History::draft) entry.about += ", on a draft";
  if (run.terminal == supervisor::Presence::detached) entry.about += ", detached";
  Strings& lines = entry.details;
  if (live.trouble == LiveState::Trouble::suspended)
    lines.emplace_back("it is suspended, in the shell that started it");
  if (live.trouble == LiveState::Trouble::silent)
    lines.push_back(sys::format("its hutch (pid {}) does not answer, so it may have requests", run.pid));
  if (live.is_in_dialog) lines.emplace_back("the agent asks you something on its screen");
  for (const auto& request : live.requests) {
    const std::string grants = plan::text_of(request.grants);
    lines.push_back(request.is_offer ? sys::format("a server listens on port {}; to reach it: {} {}",
                                                   request.grants.at(0).value, command_for("grant", run.name), grants)
                                     : sys::format("request {}: {}", request.id, shortened(grants, 200)));
  }
  for (const auto& ports : run.ports) lines.push_back(ports.text());
  if (run.history != Record::History::none) lines.push_back(describe_changes(sandbox.changes));
  lines.push_back(next_line(next_for(sandbox)));
  return entry;
}

boost::json::value changes_json(const std::optional<Changes>& changes) {
  if (!changes || !changes->problem.empty()) return nullptr;
  return {{"files", changes->files},
          {"insertions", changes->insertions},
          {"deletions", changes->deletions},
          {"paths", plan::json_texts(changes->paths)}};
}

boost::json::value sandbox_json(const Overview::Sandbox& sandbox) {
  const LiveState& live = sandbox.live;
  const Record& run = live.record;
  return {{"name", run.name},
          {"project", run.project},
          {"command", plan::json_texts(run.command)},
          {"started", run.started},
          {"state", live.state_name()},
          {"dialog", live.is_in_dialog},
          {"suspended", live.trouble == LiveState::Trouble::suspended},
          {"answers", live.trouble == LiveState::Trouble::none},
          {"draft", run.history == Record::History::draft},
          {"ports", supervisor::ports_json(run.ports)},
          {"changes", changes_json(sandbox.changes)},
          {"next", plan::json_texts(next_for(sandbox))}};
}

}  // namespace

Strings StatusEntry::lines() const {
  Strings all{sys::printable(sys::format("{:<8} {}: {}", kind, name, about))};
  for (const auto& line : details) all.push_back(sys::printable(sys::format("{:<8} {}", "", line)));
  return all;
}

std::vector<StatusEntry> entries_of(const Overview& overview, const config::Caller& caller) {
  std::vector<StatusEntry> entries;
  for (const auto& sandbox : overview.sandboxes)
    entries.emplace_back(entry_of(sandbox)).about += place_of(sandbox.live.record.project, overview);
  for (const auto& draft : overview.drafts) {
    entries.push_back({.name = draft.row.name,
                       .kind = draft.row.is_held ? "held" : "draft",
                       .about = (draft.row.is_held ? "protected files, not applied" : "not applied") +
                                place_of(draft.row.project, overview),
                       .details = {describe_changes(draft.changes), next_line(next_for(draft, caller))}});
    if (draft.row.is_held || !is_unchanged(draft.changes)) continue;
    entries.back().about = "nothing to apply" + place_of(draft.row.project, overview);
    entries.back().details.back() += ", or to delete it with any conversation, packages and volumes that it has: " +
                                     command_for("discard", draft.row.name);
  }
  for (const auto& ending : overview.endings) {
    entries.push_back(
        {.name = ending.name,
         .kind = "ended",
         .about = shortened(sys::shell_words(ending.command), 40) + place_of(ending.project, overview),
         .details = {ending.status
                         ? sys::format("it ended while detached, with status {}, at {}", *ending.status, ending.time)
                         : "its hutch was killed while it was detached",
                     next_line(next_for(ending)) + ", or to go on: " + command_for("resume", ending.name)}});
  }
  return entries;
}

Strings remarks_on(const Overview& overview, const config::Caller& caller) {
  Strings lines = overview.problems;
  if (overview.sandboxes.empty() && overview.drafts.empty() && overview.endings.empty())
    lines.push_back("nothing runs or waits in " + caller.shown(overview.project));
  if (overview.live_elsewhere > 0) {
    lines.push_back(sys::format("other projects have {}; see: hutch ps",
                                sys::counted(overview.live_elsewhere, "live sandbox", "live sandboxes")));
  }
  for (auto& line : lines) line = sys::printable(line);
  return lines;
}

boost::json::value request_json(const std::string& sandbox, const plan::Request& request) {
  const std::string& server = request.grants.at(0).server;
  return {{"id", request.id},
          {"sandbox", sandbox},
          {"fix", plan::json_text(plan::text_of(request.grants))},
          {"reason", plan::json_text(request.reason)},
          {"mcp", server.empty() ? boost::json::value() : plan::json_text(server)},
          {"from", request.is_offer        ? "offer"
                   : request.is_connection ? "connection"
                                           : "command"},
          {"cautions", plan::json_texts(request.cautions)}};
}

boost::json::value overview_json(const Overview& overview, const config::Caller& caller) {
  boost::json::array sandboxes;
  boost::json::array requests;
  for (const auto& sandbox : overview.sandboxes) {
    sandboxes.push_back(sandbox_json(sandbox));
    const std::string& name = sandbox.live.record.name;
    for (const auto& request : sandbox.live.requests) {
      boost::json::value json = request_json(name, request);
      json.as_object()["next"] = plan::json_texts({command_for("requests", name)});
      requests.push_back(std::move(json));
    }
  }
  boost::json::array drafts;
  for (const auto& draft : overview.drafts) {
    drafts.push_back({{"name", draft.row.name},
                      {"project", plan::json_text(draft.row.project)},
                      {"created", draft.row.created},
                      {"held", draft.row.is_held},
                      {"changes", changes_json(draft.changes)},
                      {"next", plan::json_texts(next_for(draft, caller))}});
  }
  boost::json::array ended;
  for (const auto& ending : overview.endings) {
    ended.push_back({{"name", ending.name},
                     {"project", ending.project},
                     {"command", plan::json_texts(ending.command)},
                     {"time", ending.status ? boost::json::value(ending.time) : nullptr},
                     {"exit_code", ending.status ? boost::json::value(*ending.status) : nullptr},
                     {"next", plan::json_texts(next_for(ending))}});
  }
  return {{"project", plan::json_text(overview.project)},
          {"sandboxes", sandboxes},
          {"requests", requests},
          {"drafts", drafts},
          {"ended", ended}};
}

}  // namespace hutch::cli
