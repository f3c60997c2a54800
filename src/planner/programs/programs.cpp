#include "planner/programs/programs.h"

#include <algorithm>

#include "planner/programs/finder.h"
#include "planner/programs/hook_programs.h"
#include "sys/error.h"

namespace hutch::planner {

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
  for (const auto& spec : policy.files.program_paths) {
    if (auto path = site.locate(spec, notes)) wanted.push_back({std::move(*path), spec.origin});
  }
  if (wanted.empty() && imports.settings.empty()) return {};
  std::ranges::sort(wanted);
  ProgramFinder finder(site, layout);
  for (const auto& [program, origin] : wanted) {
    const std::string fault = finder.add(program, origin);
    if (fault.empty()) continue;
    if (origin.is_flag()) {
      throw sys::Error(
          sys::format("cannot grant the program {}: {} (from {})", site.caller.shown(program), fault, origin.text));
    }
    notes.skipped.push_back({program, fault, origin});
  }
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
  result.packages = std::move(finder.packages);
  result.variables = std::move(finder.variables);
  return result;
}

}  // namespace hutch::planner
