#pragma once

#include "planner/network/provider.h"

// Where the user's own tools would find their credentials for a cloud. These throw if a command could have written
// what says so, and tell `provider` what to hide, to protect and to leave out of the settings inside.
namespace hutch::planner {

struct CloudLogin {
  std::optional<plan::Secret> secret;
  std::string fix;      // If there is none, or once it has ended.
  std::string profile;  // AWS's.
  std::string region;   // That profile's.
  std::string project;  // Google's, if the file of credentials names one.
};

// With `needs_secret` false, only the profile and its region.
CloudLogin find_aws_login(const config::CloudSpec& cloud, bool needs_secret, const AgentSetup& setup,
                          Provider& provider);
CloudLogin find_google_login(const config::CloudSpec& cloud, const AgentSetup& setup, Provider& provider);

}  // namespace hutch::planner
