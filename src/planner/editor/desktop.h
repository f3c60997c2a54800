#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// For a finished plan: gives it what opens links and pastes images, with no way to the display.
void add_desktop(plan::Plan& plan, const Policy& policy, const Site& site, const Layout& layout, Notes& notes);

}  // namespace hutch::planner
