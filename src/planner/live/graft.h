#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct Graft {
  plan::ViewChange change;
  Steps steps;          // The whole view afterwards.
  sys::Paths reopened;  // The folders of worktrees, in their repositories, that have become writable.
  Strings notes;
};

// How the live view gets `paths`, and loses the covers on `uncovered`, as the plan `after` has it. `before` is the same
// plan without those grants.
// Throws the reason if that can't be done safely.
Graft plan_graft(const plan::Plan& live, const plan::Plan& before, const plan::Plan& after, sys::Paths paths,
                 const sys::Paths& uncovered, const Facts& facts);

}  // namespace hutch::planner
