#include "cli/project_policy.h"

#include <algorithm>

#include "config/merge.h"
#include "config/project_profile.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "planner/programs/toolchains.h"
#include "supervisor/registry/identity.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

sys::Error with_way_out(const sys::Error& error) {
  return sys::Error(error.what() + std::string("; --no-saved leaves out the project's own profile"), error.code(),
                    error.fault());
}

}  // namespace

ProjectPolicy::ProjectPolicy(const Arguments& arguments, const planner::Facts& facts)
    : settings(arguments.settings),
      policy(config::make_policy(settings, facts.caller)),
      project(planner::find_project(policy, facts).top.path) {
  if (!arguments.has("no-saved")) add_saved(facts);
  add_toolchains(facts);
}

void ProjectPolicy::add_saved(const planner::Facts& facts) {
  const sys::Path own = config::project_profile_path(facts.caller, project);
  if (!sys::try_lstat(own) ||
      supervisor::is_another_project(facts.files.resolve(facts.caller.state_directory).path, project))
    return;
  saved = own;
  settings.push_back(config::Setting::flag(config::Key::profile, saved));
  try {
    policy = config::make_policy(settings, facts.caller);
  } catch (const sys::Error& error) {
    throw with_way_out(error);
  }
}

// A command can make the files that choose these, so a profile of the user's, which may grant anything, is never one.
void ProjectPolicy::add_toolchains(const planner::Facts& facts) {
  const auto is_agent = [&](const config::Setting& setting) {
    return setting.key == config::Key::profile && !config::command_of(setting.value, facts.caller).empty();
  };
  // An image has toolchains of its own.
  if (policy.image || policy.files.project_mode.value == plan::ProjectMode::none ||
      std::ranges::none_of(settings, is_agent))
    return;
  std::vector<config::Setting> widened;
  for (const auto& name :
       planner::notice_toolchains(facts.files, project, planner::find_project(policy, facts).start)) {
    const sys::Path own = facts.caller.profile_directory / (name + ".toml");
    if (!sys::try_lstat(own)) {
      widened.push_back(config::Setting::flag(config::Key::profile, name));
    } else if (std::ranges::count(policy.profile_files, own) == 0) {
      notices_.push_back(
          sys::format("a file in the project never chooses a profile of your own; to use {0}, add -p {0}", name));
    }
  }
  if (widened.empty()) return;
  widened.insert(widened.end(), settings.begin(), settings.end());
  try {
    policy = config::make_policy(widened, facts.caller);
    settings = std::move(widened);
  } catch (const sys::Error& error) {
    notices_.push_back(sys::format("the add-ons for the project's toolchains were left out, since {}", error.what()));
  }
}

plan::Plan ProjectPolicy::make_plan(const planner::Facts& facts) const try {
  plan::Plan plan = planner::make_plan(policy, facts);
  plan.warnings.insert(plan.warnings.end(), notices_.begin(), notices_.end());
  return plan;
} catch (const sys::Error& error) {
  if (saved.empty()) throw;
  auto others = settings;
  others.pop_back();
  planner::make_plan(config::make_policy(others, facts.caller), facts);
  throw with_way_out(error);
}

}  // namespace hutch::cli
