#pragma once

#include "cli/arguments.h"
#include "config/policy.h"
#include "planner/facts.h"

namespace hutch::cli {

// The policy of a command line, with the project's own profile unless --no-saved was given. An agent gets the add-ons
// for the project's toolchains too, and so does a run with --packages, along with those that have settings of the
// user's.
struct ProjectPolicy {
  ProjectPolicy(const Arguments& arguments, const planner::Facts& facts);

  // Says how to do without that profile, if the refusal may be its doing.
  [[nodiscard]] plan::Plan make_plan(const planner::Facts& facts) const;

  std::vector<config::Setting> settings;
  config::Policy policy;
  sys::Path project;
  sys::Paths saved;  // The saved profiles that were loaded.

 private:
  void add_saved(const planner::Facts& facts);
  void add_toolchains(const planner::Facts& facts, const std::vector<config::Policy::Registries>& found);

  Strings remarks_;
};

}  // namespace hutch::cli
