#pragma once

#include "planner/files/imports.h"
#include "planner/programs/finder.h"

namespace hutch::planner {

struct HookPrograms {
  sys::Paths scripts;  // Those that were granted for it. People write keys into them.
  Strings faults;      // What it still lacks, each with its fix.
};

// Grants what a hook of the user's runs. Throws if a guard could not start, since the agent would go on without it.
HookPrograms add_hook_programs(const ImportedHook& imported, const std::vector<plan::Import>& imports, const Site& site,
                               const Layout& layout, ProgramFinder& finder);

}  // namespace hutch::planner
