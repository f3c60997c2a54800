#include "cli/save_commands.h"

#include <algorithm>

#include "cli/live_sandbox.h"
#include "cli/project_policy.h"
#include "config/project_profile.h"
#include "planner/files/project.h"
#include "supervisor/grants/saved.h"
#include "supervisor/image_import.h"

namespace hutch::cli {
namespace {

using config::Key;
using config::Setting;

// What a command with --save is about.
struct Saving {
  Saving(const Arguments& arguments, const planner::Facts& facts) : is_for_all(arguments.has("all-projects")) {
    std::vector<Setting> choosers{Setting::flag(Key::repo, "true")};
    for (const auto& flag : arguments.settings) (flag.key == Key::project ? choosers : flags).push_back(flag);
    if (flags.empty()) throw sys::Error("--save needs an option of `hutch run`, such as --allow HOST");
    if (choosers.size() > 1 && !arguments.operands.empty()) throw sys::Error("name a sandbox or a project, not both");
    const planner::Project found = planner::find_project(config::make_policy(choosers, facts.caller), facts);
    sandboxes = arguments.operands.empty() ? sandboxes_in(found.start) : arguments.operands;
    project =
        sandboxes.empty() ? found.top.path : answer_from<ipc::WhichProject>(sandboxes[0], ipc::WhichProject{}).project;
    for (const auto& flag : flags) settings.push_back(config::as_saved(flag, project, facts.caller));
  }

  [[nodiscard]] supervisor::Saved saved(const planner::Facts& facts) const {
    return is_for_all ? supervisor::Saved(facts.caller) : supervisor::Saved(facts.caller, facts.files, project);
  }

  bool is_for_all;
  Strings sandboxes;
  sys::Path project;
  std::vector<Setting> flags;
  std::vector<Setting> settings;  // The same, as they are saved.
};

// A saved profile is loaded unasked, so no command may have a say in what it includes.
void check_included(const Saving& saving, const planner::Facts& facts) {
  const config::Policy alone = config::make_policy(saving.flags, facts.caller);
  const planner::Site site = planner::make_site(config::make_policy({}, facts.caller), facts, saving.project);
  const sys::Path own = saving.saved(facts).main_file();
  for (const auto& file : alone.profile_files) {
    if (file == own) throw sys::Error("a saved profile can't include itself; leave out that -p");
    if (file.is_within(facts.caller.profile_directory) || site.is_untouched(facts.files.resolve(file))) continue;
    throw sys::Error(sys::format("a sandboxed command could write {}; to save it, copy it to {}/ and name that copy",
                                 facts.caller.shown(file), facts.caller.shown(facts.caller.profile_directory)));
  }
}

bool depends_on_project(const Setting& setting) {
  return config::is_project_path(setting) || setting.key == Key::project_mode || setting.key == Key::repo ||
         setting.key == Key::git_fetch || setting.key == Key::git_push || setting.key == Key::undo ||
         setting.key == Key::undo_size || setting.key == Key::undo_keep;
}

// Throws unless a run with them would start, and names those that would have no effect.
void check_next_run(const Saving& saving, const planner::Facts& facts) {
  Arguments run{.settings = {Setting::flag(Key::project, saving.project)}};
  if (saving.is_for_all) run.settings.push_back(Setting::flag(Key::project_mode, "none"));
  for (size_t i = 0; i < saving.flags.size(); ++i) {
    if (!saving.is_for_all || !depends_on_project(saving.settings[i])) run.settings.push_back(saving.flags[i]);
  }
  ProjectPolicy wanted(run, facts);
  // As the short form has them.
  if (!wanted.policy.asks) wanted.policy.asks = true;
  if (!wanted.policy.files.undo) wanted.policy.files.undo = {true, plan::Origin::hutch()};
  supervisor::provide_image(wanted.policy, facts.caller);
  const sys::HostFiles files;  // With that image.
  const plan::Plan next = wanted.make_plan(planner::Facts::of_host(files, facts.caller));
  for (const auto& one : next.skipped) {
    if (one.origin.is_flag()) sys::tell(sys::format("{} {} has no effect: {}", one.origin.text, one.path, one.reason));
  }
}

void tell_next_run(const std::string& name, const std::vector<Setting>& settings) {
  Strings options;
  for (const auto& setting : settings) options.push_back(config::option_text(setting));
  if (options.empty()) return;
  sys::tell(sys::format("{} can't change in the live sandbox {}, so that waits for the next run",
                        sys::join(options, " "), name));
}

}  // namespace

void grant_and_save(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  const Saving saving(arguments, facts);
  if (!saving.is_for_all && std::ranges::count(saving.flags, Key::repo, &Setting::key) > 0)
    throw sys::Error("--repo chooses the project, so it can't be saved for one; add --all-projects");
  check_included(saving, facts);  // It also refuses a bad value.
  const supervisor::Saved saved = saving.saved(facts);
  saved.check(saving.settings);

  plan::Grants now;
  std::vector<Setting> later;
  for (size_t i = 0; i < saving.flags.size(); ++i) {
    const auto grant = saving.sandboxes.empty() ? std::nullopt : live_grant_of(saving.flags[i]);
    grant ? now.push_back(*grant) : later.push_back(saving.settings[i]);
  }
  if (!later.empty()) check_next_run(saving, facts);
  try {
    if (!now.empty()) change_sandbox(only_sandbox(saving.sandboxes), {.grants = now});
  } catch (const sys::Error& error) {
    if (error.code() != plan::needs_new_run) throw;
    if (later.empty()) check_next_run(saving, facts);
    later = saving.settings;
  }
  try {
    for (const auto& note : saved.add(saving.settings)) sys::tell(note);
  } catch (const sys::Error& error) {
    if (later.size() == saving.settings.size()) throw;
    throw sys::Error(sys::format("granted for this run, but not saved: {}", error.what()));
  }
  for (const auto& name : saving.sandboxes) tell_next_run(name, later);
}

void revoke_saved(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const sys::HostFiles files;
  const auto facts = planner::Facts::of_host(files, caller);
  const Saving saving(arguments, facts);
  for (const auto& note : saving.saved(facts).remove(saving.settings)) sys::tell(note);
  for (const auto& name : saving.sandboxes) {
    std::vector<Setting> later;
    for (size_t i = 0; i < saving.flags.size(); ++i) {
      const auto grant = live_grant_of(saving.flags[i]);
      if (!grant) later.push_back(saving.settings[i]);
      try {
        if (grant) change_sandbox(name, {.grants = {*grant}, .revokes = true});
      } catch (const sys::Error& error) {
        sys::tell(sys::format("the live sandbox {} is as it was: {}", name, error.what()));
      }
    }
    tell_next_run(name, later);
  }
}

}  // namespace hutch::cli
