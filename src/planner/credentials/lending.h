#pragma once

#include "planner/credentials/remotes.h"

namespace hutch::planner {

struct Lent {
  plan::Lending lending;
  std::vector<plan::Listener> listeners;
  Steps steps;
  std::vector<plan::Variable> variables;
  std::vector<git::Config::Item> git_settings;  // They make git inside use what is lent.
  std::vector<Trusted> trusted;
  std::optional<Origin> helper_asker;  // Set if hutch's own program must be inside.
};

// --git-fetch, --git-push, --git-sign and --ssh-key.
Lent plan_lending(const Policy& policy, const Site& site, const Checkout& checkout, const plan::NetworkPlan& network,
                  const Layout& layout, Notes& notes);

// The same settings for a git whose ~/.gitconfig hutch does not write.
std::vector<plan::Variable> as_git_variables(const std::vector<git::Config::Item>& settings);

}  // namespace hutch::planner
