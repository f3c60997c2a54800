#include "cli/project_policy.h"

#include "config/project_profile.h"
#include "planner/files/project.h"
#include "planner/make_plan.h"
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
  const sys::Path own = config::project_profile_path(facts.caller, project);
  if (arguments.has("no-saved") || !sys::try_lstat(own) ||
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

plan::Plan ProjectPolicy::make_plan(const planner::Facts& facts) const try {
  return planner::make_plan(policy, facts);
} catch (const planner::MissingGuard&) {
  throw;  // Without what is saved, it would name a guard that the user has mended.
} catch (const sys::Error& error) {
  if (saved.empty()) throw;
  auto others = settings;
  others.pop_back();
  planner::make_plan(config::make_policy(others, facts.caller), facts);
  throw with_way_out(error);
}

}  // namespace hutch::cli
