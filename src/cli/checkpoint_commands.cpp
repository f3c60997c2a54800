#include <unistd.h>

#include <boost/json/parse.hpp>

#include "cli/commands.h"
#include "cli/engine_output.h"
#include "cli/live_sandbox.h"
#include "cli/output.h"
#include "plan/json.h"
#include "sys/files.h"
#include "sys/format.h"

namespace hutch::cli {
namespace {

// In a sandbox, a name that is not one of a run nested in it can only be a label.
bool is_for_own_sandbox(const Strings& words) try {
  if (!sys::try_lstat(std::string(plan::Asking::folder)) || words.size() == 2) return false;
  if (!words.empty()) ipc::Engine().ask<ipc::CheckpointList>(ipc::ListCheckpoints{words[0]});
  return words.empty();
} catch (const sys::Error&) {
  return true;
}

// An agent gives its hooks an object in JSON.
std::string prompt_from_hook() {
  if (::isatty(STDIN_FILENO) != 0 || !sys::wait_readable(STDIN_FILENO, Milliseconds(200))) return "";
  boost::system::error_code error;
  const boost::json::value event = boost::json::parse(sys::read_all(STDIN_FILENO, SIZE_MAX, "the hook's input"), error);
  const auto* prompt = event.is_object() ? event.as_object().if_contains("prompt") : nullptr;
  if (prompt == nullptr || !prompt->is_string()) return "";
  std::string text(prompt->as_string().subview(0, ipc::Plea::max_prompt_bytes));
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

int ask_for_checkpoint(const std::string& label, const std::string& turn) {
  if (turn == "waits") return plead({.opens_dialog = true}) == ipc::plea_granted ? 0 : 1;
  ipc::Plea plea{.checkpoint = label,
                 .turn = turn == "begins" ? ipc::Turn::begins
                         : turn == "ends" ? ipc::Turn::ends
                                          : ipc::Turn::unknown};
  if (plea.turn == ipc::Turn::unknown && !turn.empty()) throw sys::Error("--turn takes begins, waits or ends");
  if (plea.turn == ipc::Turn::begins) plea.prompt = prompt_from_hook();
  const auto answer = plead(plea);
  if (answer && answer->starts_with(ipc::plea_granted)) {
    print_line(answer->substr(ipc::plea_granted.size() + 1));
    return 0;
  }
  sys::tell("no checkpoint was taken: " + answer.value_or("hutch does not answer"));
  return 1;
}

int list_runs(bool as_json) {
  const auto runs = ipc::Engine().ask<ipc::RunList>(ipc::ListRuns{});
  for (const auto& problem : runs.problems) sys::tell(problem);
  boost::json::array list;
  std::vector<Strings> rows{{"NAME", "STARTED", "CHECKPOINTS", "AGENT"}};
  for (const auto& one : runs.rows) {
    list.push_back({{"name", one.name},
                    {"started", one.started},
                    {"checkpoints", one.checkpoints},
                    {"agent", plan::json_text(one.agent)},
                    {"draft", one.is_draft},
                    {"live", one.is_live}});
    rows.push_back({one.name, one.started, std::to_string(one.checkpoints), one.agent, one.is_draft ? "draft" : "",
                    one.is_live ? "live" : ""});
  }
  print_listing(as_json, list, rows);
  return 0;
}

ipc::Say asking_for_undo(const Arguments& arguments) {
  if ((arguments.has("dry-run") ? 1 : 0) + (arguments.has("interactive") ? 1 : 0) + (arguments.has("yes") ? 1 : 0) > 1)
    throw sys::Error("give only one of --dry-run, --interactive and --yes");
  if (arguments.has("dry-run")) return ipc::Say::only_showing;
  if (arguments.has("interactive")) return ipc::Say::each_file;
  return !arguments.has("yes") && ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0 ? ipc::Say::once
                                                                                              : ipc::Say::nothing;
}

}  // namespace

int checkpoint_command(const Arguments& arguments) {
  const Strings& words = arguments.operands;
  if (is_for_own_sandbox(words)) return ask_for_checkpoint(words.empty() ? "" : words[0], value_of(arguments, "turn"));
  if (arguments.has("turn")) throw sys::Error("--turn is for an agent's hooks, inside its sandbox; leave it out");
  print_line(EngineOutput()
                 .ask<ipc::Outcome>(ipc::SaveCheckpoint{.name = words.empty() ? "" : words[0],
                                                        .label = words.size() == 2 ? words[1] : ""})
                 .text);
  return 0;
}

int checkpoints_command(const Arguments& arguments) {
  if (arguments.operands.empty()) return list_runs(arguments.has("json"));
  const auto checkpoints = ipc::Engine().ask<ipc::CheckpointList>(ipc::ListCheckpoints{arguments.operands[0]});
  boost::json::array list;
  std::vector<Strings> rows{{"LABEL", "TIME", "BY", "SINCE THE ONE BEFORE", "PROMPT"}};
  for (const auto& one : checkpoints.rows) {
    list.push_back({{"label", one.label},
                    {"time", one.time},
                    {"by", one.by},
                    {"agent", plan::json_text(checkpoints.agent)},
                    {"prompt", plan::json_text(one.prompt)},
                    {"changes", plan::json_text(one.changes)}});
    rows.push_back({one.label, one.time, one.by == "command" && !checkpoints.agent.empty() ? checkpoints.agent : one.by,
                    one.changes, one.prompt});
  }
  print_listing(arguments.has("json"), list, rows);
  return 0;
}

int undo_command(const Arguments& arguments) {
  if (arguments.has("last") && arguments.has("to")) throw sys::Error("give only one of --last and --to");
  const auto [name, paths] = name_and_paths(arguments);
  const auto undone =
      EngineOutput().ask<ipc::RunUndone>(ipc::UndoRun{name, paths, value_of(arguments, "to"), arguments.has("last"),
                                                      arguments.has("force"), asking_for_undo(arguments)});
  for (const auto& line : undone.done) print_line(line);
  for (const auto& line : undone.left) sys::tell(line);
  return undone.has_failed ? 1 : 0;
}

}  // namespace hutch::cli
