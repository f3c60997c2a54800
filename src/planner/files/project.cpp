#include "planner/files/project.h"

#include <algorithm>

#include "git/layout.h"
#include "plan/state_paths.h"
#include "planner/files/layout.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using plan::ProjectMode;

bool names_project(const config::PathSpecs& grants, const Site& site) {
  return std::ranges::any_of(grants, [&](const PathSpec& grant) {
    // "." in a profile is meant for ordinary projects, and doesn't show that the user wants this one.
    const bool deliberate =
        grant.origin.is_flag() || grant.anchor == PathSpec::Anchor::root || grant.anchor == PathSpec::Anchor::home;
    return deliberate && site.files.resolve(site.locate(grant).value()).path == site.project;
  });
}

void check_project(const Policy& policy, const Site& site) {
  const bool read_only = policy.files.project_mode.value == ProjectMode::ro;
  if (site.home.is_within(site.project) && !names_project(policy.files.rw, site) &&
      !(read_only && names_project(policy.files.ro, site))) {
    throw sys::Error(sys::format(
        "the project {} holds your whole home directory; run from a project's directory, or grant it with --rw {}",
        site.project, sys::shell_word(site.project)));
  }
  for (const char* kernel : {"/proc", "/sys"}) {
    if (site.project.is_within(Path(kernel)))
      throw sys::Error(sys::format("a project can't be in {}; name another with -C", kernel));
  }
}

MountStep draft_step(const Site& site, const std::string& name, const Origin& origin) {
  if (site.state_directory.is_within(site.project)) {
    throw sys::Error(sys::format("cannot draft {}: drafts are kept inside it, in {}; point XDG_STATE_HOME elsewhere",
                                 site.project, site.state_directory));
  }
  const Path draft = plan::drafts_directory(site.state_directory) / name;
  return {.kind = MountStep::Kind::overlay,
          .target = site.project,
          .source = draft / "upper",
          .unsynced = true,
          .layers = {site.project},
          .work = draft / "work",
          .purpose = Purpose::project,
          .origin = origin};
}

}  // namespace

Project find_project(const Policy& policy, const Facts& facts) {
  const config::Caller& caller = facts.caller;
  Resolved top = facts.files.resolve(sys::join_path(caller.directory, policy.files.project.value_or(".")));
  if (!top.is_directory())
    sys::fail(sys::format("use {} as the project", top.path), top.exists() ? ENOTDIR : top.error);
  const Path start = top.path;
  if (policy.files.repo) {
    top.path =
        git::find_work_tree(facts.files, start, facts.files.resolve(caller.home).path, caller.uid).value_or(start);
  }
  return {.top = std::move(top), .start = start};
}

Site make_site(const Policy& policy, const Facts& facts, const Path& project) {
  Site site{.facts = facts,
            .project = project,
            .home = facts.files.resolve(facts.caller.home).path,
            .state_directory = facts.files.resolve(facts.caller.state_directory).path};
  if (policy.files.project_mode.value != ProjectMode::none) site.writable.push_back(project);
  for (const auto& grant : policy.files.rw) {
    const auto spelled = site.locate(grant);
    const Resolved place = spelled ? facts.files.resolve(*spelled) : Resolved{.error = ENOENT};
    if (place.exists()) site.writable.push_back(place.path);
  }
  return site;
}

Steps plan_project(const Policy& policy, const Site& site, const Project& project, const std::string& name) {
  const auto& [mode, origin] = policy.files.project_mode;
  if (mode == ProjectMode::none) return {};
  check_project(policy, site);
  Steps steps{mode == ProjectMode::draft ? draft_step(site, name, origin)
                                         : host_step(site.project, mode == ProjectMode::ro, Purpose::project, origin)};
  add_links(steps, project.top.links, origin);
  return steps;
}

}  // namespace hutch::planner
