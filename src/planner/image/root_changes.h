#pragma once

#include "planner/image/image.h"

namespace hutch::planner {

// Puts what root has changed on top of the image: the project's changes, or a draft's own on a copy of those.
void add_root_changes(ImageRoot& root, const Site& site, const Path& stack);

}  // namespace hutch::planner
