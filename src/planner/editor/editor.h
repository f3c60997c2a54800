#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct IdeBridge {
  std::optional<plan::Ide> ide;
  Steps steps;
  std::vector<plan::Variable> variables;
};

// Empty unless the profile's agent knows editors, and one has started this terminal.
IdeBridge plan_ide(const Policy& policy, const Site& site, const Layout& layout, const plan::NetworkPlan& network,
                   Notes& notes);

// These two are for a finished view.
plan::EditorScope scope_for_editor(const plan::Plan& plan);
void bound_ide(plan::Plan& plan);

// True if the command's words, or the option, say that it speaks the Agent Client Protocol.
bool speaks_acp(const Policy& policy, const Strings& command);

}  // namespace hutch::planner
