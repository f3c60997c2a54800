#include "planner/programs/programs.h"

#include <algorithm>

#include "planner/files/git_settings.h"
#include "planner/programs/finder.h"
#include "planner/programs/hook_programs.h"
#include "planner/programs/pnpm.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

// Each folder that the wildcard matches is one installed program.
void add_installs(const PathSpec& spec, const std::string& pattern, const Site& site, ProgramFinder& finder) {
  const Resolved folder = site.files.resolve(sys::parent_path(pattern));
  if (!folder.is_directory() || site.planted_link(folder) != nullptr || site.files.check_access(folder.path, R_OK) != 0)
    return;
  for (const auto& entry : site.files.list(folder.path)) {
    if (sys::matches_glob(sys::base_name(pattern), entry.name))
      finder.add_install(sys::join_path(sys::parent_path(pattern), entry.name), spec.origin);
  }
}

void add_paths(const Policy& policy, const Site& site, ProgramFinder& finder,
               std::vector<config::Asked<std::string>>& wanted, Notes& notes) {
  for (const auto& spec : policy.files.program_paths) {
    auto path = site.locate(spec, notes);
    if (!path) continue;
    if (!spec.origin.is_flag() && sys::has_glob(sys::base_name(spec.rest))) {
      add_installs(spec, *path, site, finder);
    } else {
      wanted.push_back({std::move(*path), spec.origin});
    }
  }
}

// Git's settings say which of them can't run.
void add_git_hooks(const Strings& programs, const Site& site, const Layout& layout, ProgramFinder& finder) {
  for (const auto& program : programs) {
    if (!finder.add(program, Origin::hutch("your git hooks")).empty()) continue;
    const auto found =
        program.starts_with('/') ? program : find_on_path(site.files, site.trusted_search_path(), program);
    const Resolved file = site.files.resolve(found.value_or("/"));
    if (file.is_file() && !layout.shows_host(file.path)) finder.packages.push_back(file.path);
  }
}

}  // namespace

void note_hidden_programs(const Layout& granted, const Layout& restricted, const Site& site, Notes& notes) {
  for (const MountStep* step : granted.mounts_within(Path("/"))) {
    if (step->purpose == Purpose::program && !restricted.shows_host(step->target)) {
      notes.no_effect(step->origin, site.caller.shown(step->target), "it is hidden; drop one of them");
    }
  }
}

Programs plan_programs(const Policy& policy, const Site& site, const Layout& layout, const Imports& imports,
                       Notes& notes) {
  std::vector<config::Asked<std::string>> wanted = policy.files.program_names;
  const Strings git_hooks = policy.is_guest ? Strings{} : git_hook_programs(site);
  if (wanted.empty() && policy.files.program_paths.empty() && imports.settings.empty() && git_hooks.empty()) return {};
  ProgramFinder finder(site, layout);
  add_paths(policy, site, finder, wanted, notes);
  std::ranges::sort(wanted);
  for (const auto& [program, origin] : wanted) {
    const std::string fault = finder.add(program, origin);
    if (fault.empty()) continue;
    if (origin.is_flag()) {
      throw sys::Error(
          sys::format("cannot grant the program {}: {} (from {})", site.caller.shown(program), fault, origin.text));
    }
    notes.skipped.push_back({program, fault, origin});
  }
  add_git_hooks(git_hooks, site, layout, finder);
  Programs result;
  result.guard_files = add_settings_programs(imports, site, layout, finder, notes);
  for (const auto& step : finder.steps) {
    const MountStep& holder = layout.cover(step.target);
    if (holder.purpose == Purpose::state && holder.target == step.target) {
      notes.no_effect(step.origin, site.caller.shown(step.target),
                      holder.origin.text + " makes it private state; drop one of them");
    }
  }
  result.steps = std::move(finder.steps);
  std::ranges::move(plan_pnpm(policy, site, layout, imports, notes), std::back_inserter(result.steps));
  result.packages = std::move(finder.packages);
  result.variables = std::move(finder.variables);
  return result;
}

}  // namespace hutch::planner
