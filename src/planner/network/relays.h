#pragma once

#include "planner/credentials/logins.h"
#include "planner/files/repository.h"
#include "planner/network/agent_setup.h"

namespace hutch::planner {

struct Relays {
  std::vector<plan::Relay> relays;
  std::vector<plan::Listener> listeners;
  std::vector<plan::Variable> variables;  // Their URLs and stand-ins.
  Strings secret_variables;               // Of the caller's, which must stay outside.
  std::vector<Trusted> trusted;
  std::vector<SettingEdit> edits;  // For the imports.
  Steps steps;                     // The system's settings with theirs, and files of stand-ins.
  std::string missing_login;
};

Relays plan_relays(const Policy& policy, const Site& site, const Checkout& checkout, const PlannedLogins& logins,
                   const plan::NetworkPlan& network, const Layout& layout, Notes& notes);

}  // namespace hutch::planner
