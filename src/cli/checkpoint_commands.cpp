#include "cli/commands.h"
#include "cli/history_subject.h"
#include "cli/live_sandbox.h"
#include "cli/output.h"
#include "cli/patch_output.h"
#include "history/checkpoint.h"
#include "history/drafts/layers.h"
#include "history/undo.h"
#include "plan/json.h"
#include "plan/state_paths.h"

namespace hutch::cli {
namespace {

using history::Checkpoint;
using history::Timeline;

// In a sandbox, a name that is not one of a run nested in it can only be a label.
bool is_for_own_sandbox(const Strings& words) try {
  if (!sys::try_lstat(std::string(plan::Asking::folder)) || words.size() == 2) return false;
  return words.empty() || !(find_run(words[0]) || sys::try_lstat(plan::drafts_directory(state_directory()) / words[0]));
} catch (const sys::Error&) {
  return true;  // The state directory is hidden.
}

int ask_for_checkpoint(const std::string& label) {
  const auto answer = plead({.checkpoint = label});
  if (answer && answer->starts_with(ipc::plea_granted)) {
    print_line(answer->substr(ipc::plea_granted.size() + 1));
    return 0;
  }
  sys::tell("no checkpoint was taken: " + answer.value_or("hutch does not answer"));
  return 1;
}

int list_runs(bool as_json) {
  boost::json::array list;
  std::vector<Strings> rows{{"NAME", "STARTED", "CHECKPOINTS"}};
  for (const auto& one : timelines_here()) {
    const std::string& started = one.checkpoints.front().time;
    list.push_back({{"name", one.name},
                    {"started", started},
                    {"checkpoints", one.checkpoints.size()},
                    {"draft", one.is_draft},
                    {"live", one.is_live()}});
    rows.push_back({one.name, started, std::to_string(one.checkpoints.size()), one.is_draft ? "draft" : "",
                    one.is_live() ? "live" : ""});
  }
  print_listing(as_json, list, rows);
  return 0;
}

void print_way_back(const std::string& name, const std::string& label) {
  print_line(sys::format("to take that back: hutch undo {} --to {}", sys::shell_word(name), label));
}

int undo_run(const Arguments& arguments, Subject& subject, history::UndoRequest request) {
  Timeline& run = *subject.run;
  if (arguments.has("interactive")) {
    request.selection.asked_at = sys::now_nanoseconds();
    const history::Store held_open(state_directory(), run.setting.project);
    history::Workbench bench(run.setting.project);
    history::Review review = history::sort_for_review(
        run.setting, history::preview_undo(state_directory(), run, request), sys::HostFiles(), request.selection, true);
    if (!choose_from(review, bench, "restore", request.selection)) {
      print_line("nothing was restored");
      return 0;
    }
  }
  const history::Undone undone = history::undo(state_directory(), run, request);
  if (!undone.saved_as.empty()) {
    print_line(sys::format("restored {}{} in {}, as at {} of {}", sys::counted(undone.files, "file"),
                           undone.has_git_data ? " and git's data" : "", run.setting.project, request.label, run.name));
    print_way_back(run.name, undone.saved_as);
  } else {
    print_line(undone.remaining.empty()
                   ? sys::format("nothing differs from {} of {}; `hutch checkpoints` lists the other runs",
                                 request.label, run.name)
                   : "nothing was restored");
  }
  for (const auto& [reason, paths] : undone.remaining) sys::tell(sys::format("{}: {}", reason, sys::listed(paths, 50)));
  if (subject.draft) {
    sys::tell(sys::format("its changes to protected files are still held; to drop them: hutch discard {}",
                          sys::shell_word(run.name)));
  }
  return 0;
}

}  // namespace

int checkpoint_command(const Arguments& arguments) {
  const Strings& words = arguments.operands;
  if (is_for_own_sandbox(words)) return ask_for_checkpoint(words.empty() ? "" : words[0]);
  const Subject subject = find_subject(words.empty() ? "" : words[0]);
  return with_access_to(subject.setting(), [&] {
    print_line(history::take_checkpoint(state_directory(), subject.directory(), words.size() == 2 ? words[1] : "",
                                        Checkpoint::Taker::user));
    return 0;
  });
}

int checkpoints_command(const Arguments& arguments) {
  if (arguments.operands.empty()) return list_runs(arguments.has("json"));
  const Subject subject = find_subject(arguments.operands[0]);
  const Timeline timeline = subject.run ? *subject.run : history::timeline_of(*subject.draft);
  boost::json::array list;
  std::vector<Strings> rows{{"LABEL", "TIME", "BY"}};
  for (const auto& one : timeline.checkpoints) {
    const std::string taker(Checkpoint::taker_names.at(static_cast<size_t>(one.taker)));
    list.push_back(boost::json::object{{"label", one.label}, {"time", one.time}, {"by", taker}});
    rows.push_back({one.label, one.time, taker});
  }
  print_listing(arguments.has("json"), list, rows);
  return 0;
}

int undo_command(const Arguments& arguments) {
  const auto [name, words] = name_and_paths(arguments);
  Subject subject = find_subject(name);
  const history::UndoRequest request{.label = arguments.has("to") ? arguments.get("to")->value : Timeline::start,
                                     .selection = {subject.setting(), words},
                                     .forces = arguments.has("force")};
  if (!subject.run && (!words.empty() || arguments.has("interactive"))) {
    throw sys::Error(sys::format("a draft goes back only as a whole; to land part of it: hutch apply -i {}",
                                 sys::shell_word(subject.name)));
  }
  return with_access_to(subject.setting(), [&] {
    try {
      if (subject.run) return undo_run(arguments, subject, request);
      history::Draft draft(state_directory(), subject.name, history::Draft::Access::write);
      const std::string saved_as = history::rewind_draft(draft, request.label);
      print_line(sys::format("the draft {} is as at {}", subject.name, request.label));
      print_way_back(subject.name, saved_as);
      return 0;
    } catch (const sys::Error& error) {
      throw sys::Error(error.what() + std::string(error.code() != 0 && error.code() != EAGAIN
                                                      ? "; nothing is lost: mend that, and undo again"
                                                      : ""));
    }
  });
}

}  // namespace hutch::cli
