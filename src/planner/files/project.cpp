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

}  // namespace

MountStep draft_step(const Site& site, const Path& target, const std::string& name, const std::string& prefix,
                     const Origin& origin) {
  if (site.state_directory.is_within(target)) {
    throw sys::Error(sys::format("cannot draft {}: drafts are kept inside it, in {}; point XDG_STATE_HOME elsewhere",
                                 target, site.state_directory));
  }
  const Path draft = plan::drafts_directory(site.state_directory) / name;
  return {.kind = MountStep::Kind::overlay,
          .target = target,
          .source = draft / (prefix + "upper"),
          .unsynced = true,
          .layers = {draft / "lower-0" / (prefix + "upper"), draft / "lower-1" / (prefix + "upper"),
                     draft / "lower-2" / (prefix + "upper")},
          .work = draft / (prefix + "work"),
          .purpose = target == site.project ? Purpose::project : Purpose::path,
          .origin = origin};
}

plan::Undo plan_undo(const Policy& policy, Notes& notes) {
  const Policy::Files& files = policy.files;
  const ProjectMode mode = files.project_mode.value;
  const bool is_asked_for = files.undo && files.undo->value;
  plan::Undo undo{.is_on = is_asked_for && (mode == ProjectMode::rw || mode == ProjectMode::draft),
                  .is_required = is_asked_for && files.undo->origin.kind != Origin::Kind::hutch};
  if (undo.is_required && !undo.is_on)
    notes.no_effect(files.undo->origin, "undo", "the command can't write the project");
  if (files.undo_size) undo.bounds.size = files.undo_size->value;
  if (files.undo_keep) undo.bounds.keep = files.undo_keep->value;
  if (undo.is_on || mode == ProjectMode::draft) return undo;
  const std::string reason = "no checkpoint is taken; add --undo";
  if (files.undo_size) notes.no_effect(files.undo_size->origin, sys::size_text(undo.bounds.size), reason);
  if (files.undo_keep) notes.no_effect(files.undo_keep->origin, sys::format("{}ms", undo.bounds.keep.count()), reason);
  return undo;
}

void draft_state(plan::Plan& plan) {
  const auto own_place = [&](const Path& store, bool is_directory) {
    const Path own = plan::drafts_directory(plan.state_directory) / plan.name / "kept" /
                     sys::relative_path(store, plan.kept_state.parent()) / "upper";
    return plan.drafted_state.emplace_back(plan::DraftedState{store, own, is_directory}).own;
  };
  for (auto& step : plan.view.steps) {
    if (step.purpose != Purpose::state || step.read_only) continue;
    const Path shared = std::exchange(step.source, own_place(step.source, S_ISDIR(step.mode)));
    if (!S_ISDIR(step.mode)) {
      plan.host_files.push_back(step.source);
      continue;
    }
    step.kind = MountStep::Kind::overlay;
    step.unsynced = true;
    step.layers = {shared};
    step.work = step.source.parent() / "work";
  }
  for (auto& import : plan.imports) {
    if (!import.is_mounted) import.own_store = own_place(import.store, false);
  }
}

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
  site.kept =
      policy.own_state.empty() ? plan::project_state_directory(site.state_directory, project) : policy.own_state;
  if (policy.files.project_mode.value != ProjectMode::none) {
    site.writable.push_back(project);
    site.readings->memo_file = plan::project_state_directory(site.state_directory, project) / "readings";
  }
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
  Steps steps{mode == ProjectMode::draft ? draft_step(site, site.project, name, "", origin)
                                         : host_step(site.project, mode == ProjectMode::ro, Purpose::project, origin)};
  add_links(steps, project.top.links, origin);
  return steps;
}

}  // namespace hutch::planner
