#pragma once

#include "planner/site.h"

// --git-fetch and --git-push for a sandbox that is running. Its programs' variables can't change, so git learns of them
// from a file that its config includes.
namespace hutch::planner {

struct LiveLending {
  Strings new_hosts;        // They need a certificate.
  plan::ViewChange view;    // Its `data` steps are files of certificates, which still lack the authority of that one.
  std::string git_config;   // The whole of plan::live_git_config. Empty if that stays as it is.
  std::string authorities;  // What the servers must prove, beside the system's.
};

// Gives `live` what `policy` asks of git's remotes. Throws to refuse.
LiveLending plan_live_lending(const Policy& policy, plan::Plan& live, const Facts& facts, Strings& notes);

// The places for which --git-fetch is the fix. None if it was given, or would be refused.
std::vector<plan::UnlentRemote> find_unlent_remotes(Policy policy, const plan::Plan& live, const Facts& facts);

}  // namespace hutch::planner
