#include <unistd.h>

#include "cli/commands.h"
#include "cli/engine_output.h"
#include "cli/output.h"
#include "cli/pager.h"
#include "cli/resume_launch.h"
#include "plan/json.h"
#include "plan/report.h"
#include "sys/files.h"
#include "sys/format.h"

namespace hutch::cli {
namespace {

ipc::Merging merging_of(const Arguments& arguments, ipc::Merging least) {
  return arguments.has("markers") ? ipc::Merging::with_markers : arguments.has("merge") ? ipc::Merging::clean : least;
}

int status_of(const ipc::DraftLanded& landed) {
  return !landed.refusals.empty() ? plan::status_refused : landed.with_markers.empty() && !landed.is_incomplete ? 0 : 1;
}

int print_landed(const ipc::DraftLanded& landed, const std::string& name, bool is_dry, const Strings& operands) {
  for (const auto& refusal : landed.refusals) sys::tell(refusal);
  if (!landed.refusals.empty()) {
    throw sys::Error(sys::format(
        "nothing was changed; {0}to land only some paths: hutch apply {1} PATH...; to choose: hutch apply -i {1}",
        landed.could_merge
            ? sys::format("to merge with your own changes: hutch apply --merge {}; ", sys::shell_words(operands))
            : "",
        name));
  }
  print_line(sys::format("{} {} to {}{}", is_dry ? "would apply" : "applied", sys::counted(landed.files, "file"),
                         landed.project, landed.merged == 0 ? "" : sys::format(", {} of them merged", landed.merged)));
  for (const auto& note : landed.notes) print_line((is_dry ? "then: " : "") + note);
  if (!landed.replaced.empty()) {
    print_line(
        sys::format("a copy of what this replaced is in {} until you run: hutch discard {}", landed.replaced, name));
  }
  for (const auto& path : landed.with_markers)
    sys::tell(sys::format("{} {} conflict markers; edit it", path, is_dry ? "would get" : "has"));
  return status_of(landed);
}

}  // namespace

int drafts_command(const Arguments& arguments) {
  const auto drafts = ipc::Engine().ask<ipc::DraftList>(ipc::ListDrafts{});
  for (const auto& problem : drafts.problems) sys::tell(problem);
  boost::json::array list;
  std::vector<Strings> rows{{"NAME", "CREATED", "PROJECT"}};
  for (const auto& one : drafts.rows) {
    list.push_back({{"name", one.name},
                    {"created", one.created},
                    {"project", plan::json_text(one.project)},
                    {"held", one.is_held},
                    {"applied", one.is_applied}});
    rows.push_back(
        {one.name, one.created, one.project, one.is_held ? "protected files" : "", one.is_applied ? "applied" : ""});
  }
  print_listing(arguments.has("json"), list, rows);
  return 0;
}

int diff_command(const Arguments& arguments) try {
  using enum ipc::ShowDiff::Form;
  const auto [name, paths] = name_and_paths(arguments);
  const auto form = arguments.has("stat") ? summary : ::isatty(STDOUT_FILENO) != 0 ? to_read : to_apply;
  EngineOutput output(form == to_apply);
  const Pager pager(!arguments.has("no-pager"));
  const auto outcome = output.ask<ipc::Outcome>(
      ipc::ShowDiff{name, paths, value_of(arguments, "from"), value_of(arguments, "to"), arguments.has("all"), form});
  if (form == summary) print_line(" " + output.total());
  // In a pipe, standard output is a patch and nothing else.
  for (const auto& note : outcome.notes) form == to_apply ? sys::tell(note) : print_line(note);
  return 0;
} catch (const sys::Error& error) {
  if (error.code() != EPIPE) throw;
  return 0;
}

int apply_command(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  const bool is_dry = arguments.has("dry-run");
  if (is_dry && (arguments.has("interactive") || arguments.has("json")))
    throw sys::Error("--dry-run can't be combined with --interactive or --json; leave one out");
  const auto landed = EngineOutput().ask<ipc::DraftLanded>(
      ipc::ApplyDraft{name, Strings(arguments.operands.begin() + 1, arguments.operands.end()),
                      merging_of(arguments, ipc::Merging::none), arguments.has("no-protected"),
                      is_dry                         ? ipc::Say::only_showing
                      : arguments.has("interactive") ? ipc::Say::each_file
                                                     : ipc::Say::nothing});
  if (landed.was_declined) {
    print_line("nothing was applied");
    return 0;
  }
  if (!arguments.has("json")) return print_landed(landed, sys::shell_word(name), is_dry, arguments.operands);
  print(plan::json_line({{"files", landed.files},
                         {"merged", landed.merged},
                         {"with_markers", plan::json_texts(landed.with_markers)},
                         {"notes", plan::json_texts(landed.notes)},
                         {"refusals", plan::json_texts(landed.refusals)},
                         {"incomplete", landed.is_incomplete}}));
  return status_of(landed);
}

int rebase_command(const Arguments& arguments) {
  const std::string& name = arguments.operands[0];
  const auto landed =
      EngineOutput().ask<ipc::DraftLanded>(ipc::RebaseDraft{name, merging_of(arguments, ipc::Merging::clean)});
  for (const auto& refusal : landed.refusals) sys::tell(refusal);
  if (!landed.refusals.empty()) throw sys::Error("nothing was rebased, and the draft is unchanged");
  print_line(
      sys::format("the draft {} now starts from the project as it is{}", name,
                  landed.merged == 0 ? "" : sys::format(", with {} merged", sys::counted(landed.merged, "file"))));
  for (const auto& note : landed.notes) print_line(note);
  for (const auto& path : landed.with_markers)
    sys::tell(sys::format("{} has conflict markers; edit it in the draft", path));
  return status_of(landed);
}

int fork_command(const Arguments& arguments) {
  const std::string& name = arguments.operands[1];
  const auto outcome =
      EngineOutput().ask<ipc::Outcome>(ipc::ForkDraft{arguments.operands[0], name, value_of(arguments, "from")});
  for (const auto& note : outcome.notes) sys::tell(note);
  const bool can_resume = sys::try_lstat(launch_of_draft(config::Caller::current().state_directory, name)).has_value();
  print_line(sys::format("made the draft {}; to work in it: hutch {} {}", name,
                         can_resume ? "resume" : "run --draft --name", sys::shell_word(name)));
  return 0;
}

int discard_command(const Arguments& arguments) {
  const bool had_launch = forget_bare_launch(arguments.operands[0]);
  try {
    for (const auto& note : EngineOutput().ask<ipc::Outcome>(ipc::Discard{arguments.operands[0]}).notes)
      sys::tell(note);
  } catch (const sys::Error& error) {
    if (!had_launch || error.fault() != sys::Fault::not_found) throw;
  }
  return 0;
}

}  // namespace hutch::cli
