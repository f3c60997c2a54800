#pragma once

#include "planner/site.h"

// --packages for a sandbox that is running.
namespace hutch::planner {

struct LivePackages {
  plan::ViewChange view;  // Files of certificates, which still lack the new authority.
  std::vector<plan::TrustStore> stores;
};

// Gives `live` the registries that `policy` has found. Throws to refuse.
LivePackages plan_live_packages(const Policy& policy, plan::Plan& live, const Facts& facts, Strings& notes);

}  // namespace hutch::planner
