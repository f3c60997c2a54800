#pragma once

#include "draft/draft.h"

namespace hutch::draft {

struct Applied {
  Strings refusals;  // If there are any, nothing was changed.
  size_t files = 0;
  std::string replaced;  // Where the files that were replaced or deleted are kept, if any were.
};

// Validates the changes under `words`, or all of them, and lands them. If it is interrupted at any
// point, calling it again finishes the work.
Applied apply(Draft& draft, const Strings& words);

}  // namespace hutch::draft
