#pragma once

#include "planner/site.h"

namespace hutch::planner {

struct Project {
  Resolved top;
  Path start;  // Where the caller is, or what -C named: below the top under --repo.
};

Project find_project(const Policy& policy, const Facts& facts);

// With the project and the writable grants as the places where a command can plant things.
Site make_site(const Policy& policy, const Facts& facts, const Path& project);

// An overlay on `target`, kept in the draft `name`. The names of its directories there start with `prefix`.
MountStep draft_step(const Site& site, const Path& target, const std::string& name, const std::string& prefix,
                     const Origin& origin);

// In a finished plan: gives a draft its own layer of the project's state, so that no later run obeys what it wrote.
void draft_state(plan::Plan& plan);

plan::Undo plan_undo(const Policy& policy, Notes& notes);

// The project's own mount. A draft is kept under `name`. Throws if the project holds the caller's home.
Steps plan_project(const Policy& policy, const Site& site, const Project& project, const std::string& name);

}  // namespace hutch::planner
