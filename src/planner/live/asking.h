#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct AskingPlan {
  plan::Asking asking;
  Steps steps;  // For `hutch request` and `hutch checkpoint`: the program, and the folder of its socket.
};

// `layout` must be finished. `other_asker` is who else needs hutch's program inside, if anyone does.
AskingPlan plan_asking(const Policy& policy, const Site& site, const Layout& layout,
                       const std::optional<Origin>& other_asker, Notes& notes);

// By which an agent's profile knows to give it a hook.
std::vector<plan::Variable> checkpoint_variables(const plan::Undo& undo);

// The file that --learn is to write, if it was asked for.
Trusted plan_learning(const Policy& policy, const Site& site, Notes& notes);

}  // namespace hutch::planner
