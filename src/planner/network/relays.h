#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct Relays {
  std::vector<plan::Relay> relays;
  std::vector<plan::Listener> listeners;
  std::vector<plan::Variable> variables;  // Their URLs and stand-ins.
  Strings secret_variables;               // Of the caller's, which must stay outside.
  std::vector<Trusted> trusted;
};

Relays plan_relays(const Policy& policy, const Site& site, const plan::NetworkPlan& network, const Layout& layout,
                   Notes& notes);

}  // namespace hutch::planner
