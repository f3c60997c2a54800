#pragma once

#include "config/policy.h"
#include "planner/live/live_lending.h"
#include "planner/live/live_packages.h"

// Plans a change to a live sandbox, with the steps and checks of a launch. Like them, it changes nothing.
namespace hutch::planner {

struct Widening {
  config::Policy policy;  // Both as they will be.
  plan::Plan plan;
  plan::Grants changed;  // Less those that the sandbox had already.
  plan::ViewChange view;
  std::vector<plan::Guard> guards;  // The new ones.
  std::optional<LiveLending> lending;
  std::optional<LivePackages> packages;
  Strings notes;
};

// The grants must be spelled out. Both throw to refuse all of them.
Widening plan_grant(const config::Policy& policy, const plan::Plan& live, const plan::Grants& grants,
                    const Facts& facts);
Widening plan_revoke(const config::Policy& policy, const plan::Plan& live, const plan::Grants& grants,
                     const Facts& facts);

Widening plan_egress(const config::Policy& policy, const plan::Plan& live, const plan::Egress& egress,
                     const Facts& facts);

// By the plan alone, so it says nothing about the host's files.
bool has_grant(const plan::Plan& plan, const plan::Grant& grant);

}  // namespace hutch::planner
