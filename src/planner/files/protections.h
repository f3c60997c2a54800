#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// What must be protected besides the policy's own entries.
struct AlsoProtected {
  Strings git_paths;     // As git would open them. These are read-only,
  Strings git_programs;  // and these are held.
  Path git_directory;
  std::vector<Trusted> trusted;
  sys::Paths needed;  // What the run can't start without, and so may not hide.
  sys::Paths unmasked;
  sys::Paths hazards;  // In the project.
  sys::Paths hooked_work_trees;
};

struct PlannedProtections {
  Restrictions restrictions;
  std::vector<plan::Guard> guards;
  Strings unguarded;
  plan::Holding holding;
  sys::Paths hidden;           // By the policy, or as a secret.
  sys::Paths own_directories;  // hutch's, which must exist to be hidden.
  sys::Paths deep_matches;     // What `**` has found here for the first time.
};

// `layout` must have every grant, since these beat them all.
PlannedProtections plan_protections(const Policy& policy, const Site& site, const Layout& layout,
                                    const std::vector<plan::Import>& imports, const AlsoProtected& also, Notes& notes);

}  // namespace hutch::planner
