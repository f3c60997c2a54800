#include "cli/project_policy.h"

#include "planner/files/project.h"
#include "planner/make_plan.h"
#include "supervisor/grants/saved.h"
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
  if (arguments.has("no-saved")) return;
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
    warnings = own.warnings(policy.profile_files);
  } catch (const sys::Error& error) {
    throw with_way_out(error);
  }
}

plan::Plan ProjectPolicy::make_plan(const planner::Facts& facts) const try {
  plan::Plan plan = planner::make_plan(policy, facts);
  plan.warnings.insert(plan.warnings.end(), warnings.begin(), warnings.end());
  return plan;
} catch (const sys::Error& error) {
  if (saved.empty()) throw;
  auto others = settings;
  others.resize(others.size() - saved.size());
  planner::make_plan(config::make_policy(others, facts.caller), facts);
  throw with_way_out(error);
}

}  // namespace hutch::cli
