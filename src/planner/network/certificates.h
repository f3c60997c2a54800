#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct Certificates {
  Steps steps;
  std::vector<plan::Variable> variables;
};

// The authorities that the caller trusts, so that TLS verifies inside as it does on the host. The
// system's own are looked for only `with_network`.
Certificates plan_certificates(const Site& site, const Layout& layout, bool with_network, Notes& notes);

}  // namespace hutch::planner
