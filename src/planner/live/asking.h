#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct AskingPlan {
  plan::Asking asking;
  Steps steps;  // For `hutch request` and `hutch checkpoint`: the program, and the folder of its socket.
};

// `layout` must be finished.
AskingPlan plan_asking(const Policy& policy, const Site& site, const Layout& layout, bool takes_checkpoints,
                       Notes& notes);

// By which an agent's profile knows to give it a hook.
std::vector<plan::Variable> checkpoint_variables(const plan::Undo& undo);

// The file that --learn is to write, if it was asked for.
Trusted plan_learning(const Policy& policy, const Site& site, Notes& notes);

}  // namespace hutch::planner
