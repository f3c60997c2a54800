#pragma once

#include "changes/review/asker.h"
#include "changes/review/review.h"

namespace hutch::changes {

// Asks about each file, hunk and group of `review`, and notes the answers in `selection`. `verb` is what a yes does.
// False if nothing was accepted.
bool choose_from(const Workbench& bench, const Asker& asker, const Review& review, const std::string& verb,
                 Selection& selection);

}  // namespace hutch::changes
