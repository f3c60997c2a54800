#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// A copy in ~/.terminfo of what describes the caller's TERM, where programs inside would not find the same.
Steps plan_terminal_description(const Site& site, const Layout& layout, const Path& home);

}  // namespace hutch::planner
