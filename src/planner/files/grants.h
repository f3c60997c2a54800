#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// The paths, sockets and devices that were granted by name. `given` is the base view and the project.
Steps plan_grants(const Policy& policy, const Site& site, const Layout& given, Notes& notes);

// The --state paths. A flag that grants the same path beats a profile's state.
Steps plan_state(const Policy& policy, const Site& site, const Layout& granted, Notes& notes);
// The mount that keeps `target`, a file or a directory as `type` says, for this project and base.
MountStep state_step(const Policy& policy, const Site& site, const Path& target, mode_t type, const Origin& origin);

struct ExecHelpers {
  Path wrapper;  // As the caller spelled them.
  Path killer;
  Steps steps;
  std::vector<Trusted> trusted;  // With the links on the way.
};

ExecHelpers plan_exec_helpers(const Policy& policy, const Site& site);

// Notes each granting flag that the finished layout overrules.
void note_overruled_grants(const Policy& policy, const Site& site, const Layout& layout, Notes& notes);

}  // namespace hutch::planner
