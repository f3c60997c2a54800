#pragma once

#include "planner/files/layout.h"

// How clients inside come to trust the run's certificate authority.
namespace hutch::planner {

struct Trust {
  Steps steps;  // Each holds what was trusted so far.
  std::vector<plan::TrustStore> stores;
  std::vector<plan::Variable> variables;
};

// `passed` are the caller's variables that name certificates.
Trust plan_trust(const Site& site, const Layout& layout, const std::vector<plan::Variable>& passed);

// Java reads no such variable. `layout` must have the programs.
void add_java_trust(Trust& trust, const Site& site, const Layout& layout);

}  // namespace hutch::planner
