#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct PlannedLogins {
  struct Login {
    Path directory;
    Origin origin;
    bool is_being_made = false;
  };

  std::map<std::string, Login> in_use;  // By name.
  std::vector<plan::LoginFile> files;
  std::vector<plan::Variable> variables;
};

// Decides which of the logins that `hutch login` keeps this run gets.
PlannedLogins plan_logins(const Policy& policy, const Site& site, const plan::NetworkPlan& network,
                          const Layout& layout, Notes& notes);

// Where the host keeps the file in which an agent saves its login. Nothing unless that is in a state directory.
std::optional<Path> login_store(const config::Asked<config::RelaySpec>& relay, const Site& site, const Layout& layout);

}  // namespace hutch::planner
