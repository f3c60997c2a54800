#include "cli/project_policy.h"

#include <algorithm>

#include "config/merge.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "planner/programs/toolchains.h"
#include "supervisor/grants/saved.h"
#include "supervisor/launch/registries.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {
namespace {

sys::Error with_way_out(const sys::Error& error) {
  return sys::Error(
      error.what() + std::string("; --no-saved leaves out what is saved, and `hutch revoke --save` takes it back"),
      error.code(), error.fault());
}

}  // namespace

ProjectPolicy::ProjectPolicy(const Arguments& arguments, const planner::Facts& facts)
    : settings(arguments.settings),
      policy(config::make_policy(settings, facts.caller)),
      project(planner::find_project(policy, facts).top.path) {
  if (!arguments.has("no-saved")) add_saved(facts);
  supervisor::provide_registries(policy, facts);
  auto found = std::move(policy.packages.found);
  add_toolchains(facts, found);
  policy.packages.found = std::move(found);
  policy.remarks = std::move(remarks_);
}

void ProjectPolicy::add_saved(const planner::Facts& facts) {
  const auto load = [&](const sys::Paths& files) {
    for (const auto& file : files)
      settings.push_back(config::Setting::flag(config::Key::profile, saved.emplace_back(file)));
    if (!files.empty()) policy = config::make_policy(settings, facts.caller);
  };
  try {
    load(supervisor::Saved(facts.caller).files());
    if (!saved.empty()) project = planner::find_project(policy, facts).top.path;  // It may have --repo.
    const supervisor::Saved own(facts.caller, facts.files, project);
    load(own.files());
    remarks_ = own.warnings(policy.profile_files);
  } catch (const sys::Error& error) {
    throw with_way_out(error);
  }
}

// A command can make the files that choose these, so a profile of the user's, which may grant anything, is never one.
void ProjectPolicy::add_toolchains(const planner::Facts& facts, const std::vector<config::Policy::Registries>& found) {
  const auto is_agent = [&](const config::Setting& setting) {
    return setting.key == config::Key::profile && !config::command_of(setting.value, facts.caller).empty();
  };
  // An image has toolchains of its own.
  if (policy.image || (!policy.packages.asker() && std::ranges::none_of(settings, is_agent))) return;
  Strings names = policy.files.project_mode.value == plan::ProjectMode::none
                      ? Strings{}
                      : planner::notice_toolchains(facts.files, project, planner::find_project(policy, facts).start);
  for (const auto& registries : found) {
    if (registries.has_settings && !sys::contains(names, registries.profile)) names.push_back(registries.profile);
  }
  std::vector<config::Setting> widened;
  for (const auto& name : names) {
    const sys::Path own = facts.caller.profile_directory / (name + ".toml");
    if (!sys::try_lstat(own)) {
      widened.push_back(config::Setting::flag(config::Key::profile, name));
    } else if (std::ranges::count(policy.profile_files, own) == 0) {
      remarks_.push_back(
          sys::format("a file in the project never chooses a profile of your own; to use {0}, add -p {0}", name));
    }
  }
  if (widened.empty()) return;
  widened.insert(widened.end(), settings.begin(), settings.end());
  try {
    policy = config::make_policy(widened, facts.caller);
    settings = std::move(widened);
  } catch (const sys::Error& error) {
    remarks_.push_back(sys::format("the add-ons for the project's toolchains were left out, since {}", error.what()));
  }
}

plan::Plan ProjectPolicy::make_plan(const planner::Facts& facts) const try {
  return planner::make_plan(policy, facts);
} catch (const planner::MissingGuard&) {
  throw;  // Without what is saved, it would name a guard that the user has mended.
} catch (const sys::Error& error) {
  if (saved.empty()) throw;
  auto others = settings;
  others.resize(others.size() - saved.size());
  planner::make_plan(config::make_policy(others, facts.caller), facts);
  throw with_way_out(error);
}

}  // namespace hutch::cli
