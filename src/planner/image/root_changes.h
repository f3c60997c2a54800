#pragma once

#include "planner/image/image.h"

namespace hutch::planner {

// Puts what root has changed on top of the image: the project's changes, or a draft's own on a copy of those.
void add_root_changes(ImageRoot& root, const Site& site, const Path& stack);

// Where a sandbox's own state lies on layers, puts those under its folders, and shows it their containers' images.
void stack_own_state(plan::Plan& plan, const Policy& policy, const Site& site);

}  // namespace hutch::planner
