#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

struct InnerBwrap {
  Steps steps;
  std::vector<plan::Memo> memos;
};

// A `bwrap` for an agent's own sandbox, where the real one would lack the namespaces.
InnerBwrap plan_inner_bwrap(const Policy& policy, const Site& site, const Layout& layout, plan::SyscallFilter filter,
                            Notes& notes);

}  // namespace hutch::planner
