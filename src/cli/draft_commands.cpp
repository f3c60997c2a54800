#include "cli/commands.h"
#include "cli/history_subject.h"
#include "cli/output.h"
#include "cli/patch_output.h"
#include "history/drafts/apply.h"
#include "history/drafts/differences.h"
#include "history/drafts/layers.h"
#include "history/retention.h"
#include "plan/json.h"
#include "plan/state_paths.h"

namespace hutch::cli {
namespace {

using history::Draft;

// False if nothing was accepted.
bool choose_changes(Draft& draft, history::Selection& selection) {
  selection.asked_at = sys::now_nanoseconds();
  history::Bases bases(draft);
  Strings notes;
  history::Differences differences = history::differences_of(draft, bases, selection, notes);
  history::Workbench bench(draft.project);
  return choose_from(
      history::sort_for_review(draft, std::move(differences), history::DraftedFiles(draft), selection, draft.holds()),
      bench, "apply", selection);
}

int print_applied(const Draft& draft, const history::Applied& applied) {
  const std::string name = sys::shell_word(draft.name);
  for (const auto& refusal : applied.refusals) sys::tell(refusal);
  if (!applied.refusals.empty()) {
    throw sys::Error(sys::format(
        "nothing was changed; {}to land only some paths: hutch apply {} PATH...",
        applied.could_merge ? sys::format("to merge with the host's changes: hutch apply --merge {}; ", name) : "",
        name));
  }
  print_line(sys::format("applied {} to {}{}", sys::counted(applied.files, "file"), draft.project,
                         applied.merged == 0 ? "" : sys::format(", {} of them merged", applied.merged)));
  for (const auto& note : applied.notes) print_line(note);
  if (!applied.replaced.empty())
    print_line(sys::format("what they replaced is in {} until: hutch discard {}", applied.replaced, name));
  for (const auto& path : applied.with_markers) sys::tell(sys::format("{} has conflict markers; edit it", path));
  return applied.with_markers.empty() ? 0 : 1;
}

int print_applied_as_json(const history::Applied& applied) {
  print(plan::json_line({{"files", applied.files},
                         {"merged", applied.merged},
                         {"with_markers", plan::json_texts(applied.with_markers)},
                         {"notes", plan::json_texts(applied.notes)},
                         {"refusals", plan::json_texts(applied.refusals)}}));
  return !applied.refusals.empty() ? plan::status_refused : applied.with_markers.empty() ? 0 : 1;
}

int discard_run(const std::string& directory) {
  history::Timeline run(directory);
  if (run.is_live()) {
    throw sys::Error(sys::format("the run {} is live; wait for it to end, or run `hutch stop {}`", run.name,
                                 sys::shell_word(run.name)));
  }
  history::forget_run(directory);
  // The store is in its project's directory.
  const std::string projects = state_directory() / "v1/projects";
  history::Store store(state_directory(),
                       plan::decode_from_path(sys::relative_path(sys::normal_path(directory + "/../../.."), projects)));
  for (const auto& note : history::collect(store, UINT64_MAX)) sys::tell(note);
  return 0;
}

}  // namespace

int drafts_command(const Arguments& arguments) {
  const sys::Path state = state_directory();
  boost::json::array list;
  std::vector<Strings> rows{{"NAME", "CREATED", "PROJECT"}};
  for (const auto& name : history::draft_names(state)) {
    try {
      Draft one(state, name, Draft::Access::read);
      one.load();
      const std::string& project = one.holds() ? one.held_for : one.project;
      list.push_back(
          {{"name", name}, {"created", one.created}, {"project", plan::json_text(project)}, {"held", one.holds()}});
      rows.push_back({name, one.created, project, one.holds() ? "protected files" : ""});
    } catch (const sys::Error& error) {
      sys::tell(error.what());
    }
  }
  print_listing(arguments.has("json"), list, rows);
  return 0;
}

int apply_command(const Arguments& arguments) {
  using enum history::ApplyRequest::Merging;
  const std::string& name = arguments.operands[0];
  Subject subject = find_subject(name);
  if (!subject.draft) {
    throw sys::Error(
        sys::format("the run {0} changed the project itself, so there is nothing to apply; to go back: hutch undo {0}",
                    sys::shell_word(name)));
  }
  history::ApplyRequest request{
      .selection = {*subject.draft, Strings(arguments.operands.begin() + 1, arguments.operands.end())},
      .merging = arguments.has("markers") ? with_markers
                 : arguments.has("merge") ? clean
                                          : none};
  request.selection.spares_protected = arguments.has("no-protected");
  const history::Setting setting = *subject.draft;
  const bool holds = subject.draft->holds();
  return with_access_to(setting, [&] {
    if (arguments.has("interactive") && !choose_changes(*subject.draft, request.selection)) {
      print_line("nothing was applied");
      return 0;
    }
    subject.draft.reset();
    Draft draft(state_directory(), name, holds ? Draft::Access::write : Draft::Access::share);
    draft.load();
    try {
      const history::Applied applied = history::apply(draft, request);
      return arguments.has("json") ? print_applied_as_json(applied) : print_applied(draft, applied);
    } catch (const sys::Error& error) {
      throw sys::Error(error.what() +
                       std::string(error.code() != 0 ? "; nothing is lost: mend that, and apply again" : ""));
    }
  });
}

int fork_command(const Arguments& arguments) {
  Subject subject = find_subject(arguments.operands[0]);
  const std::string& name = arguments.operands[1];
  const std::string label = arguments.get("from").value_or(config::Setting{}).value;
  const std::string project = subject.setting().project;
  return with_access_to(subject.setting(), [&] {
    subject.run ? history::fork_run(state_directory(), *subject.run, label, name)
                : history::fork_draft(*subject.draft, label, name);
    history::Store(state_directory(), project).note_draft(name);
    print_line(
        sys::format("made the draft {}; to work in it: hutch run --draft --name {}", name, sys::shell_word(name)));
    return 0;
  });
}

int discard_command(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  const bool is_draft =
      name.find('/') != std::string::npos || sys::try_lstat(plan::drafts_directory(state_directory()) / name);
  if (const auto run = is_draft ? std::nullopt : find_run(name)) return discard_run(*run);
  Draft unwanted(state_directory(), name, Draft::Access::write);
  try {
    unwanted.load();
    history::remove_leftovers(unwanted);
  } catch (const sys::Error&) {
    unwanted.applying.clear();  // One with a damaged record can be discarded all the same.
  }
  const auto remove = [&] {
    unwanted.discard();
    return 0;
  };
  return unwanted.has_containers ? with_access_to(unwanted, remove) : remove();
}

}  // namespace hutch::cli
