#pragma once

#include "planner/files/layout.h"

// The files that hutch itself uses on the host for a run.
namespace hutch::planner {

// Where a report or log goes: free of links if a sandbox could tamper with it. Empty if not asked for.
Trusted plan_output(const std::optional<PathSpec>& asked, const Site& site, Notes& notes);

// Its executables, and the profiles that it read.
std::vector<Trusted> own_files(const Policy& policy, const Site& site);

// The private directories in which a command's work would be lost.
std::vector<plan::Unkept> find_unkept(const Policy& policy, const Site& site, const Layout& layout, const Path& home);

}  // namespace hutch::planner
