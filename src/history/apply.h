#pragma once

#include "history/draft.h"

namespace hutch::history {

struct Applied {
  Strings refusals;  // If there are any, nothing was changed.
  size_t files = 0;
  std::string replaced;  // Where the files that were replaced or deleted are kept, if any were.
};

// Validates the changes under `words`, or all of them, and lands them. If it is interrupted at any
// point, calling it again finishes the work.
// Applies take turns, so that each validates against what the one before has landed.
Applied apply(Draft& draft, const Strings& words);

// Removes the temporary file that an interrupted apply may have left in the project.
void remove_leftovers(const Draft& draft);

}  // namespace hutch::history
