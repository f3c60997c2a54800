#pragma once

#include "history/drafts/draft.h"
#include "history/selection.h"

namespace hutch::history {

struct ApplyRequest {
  enum class Merging : uint8_t { none, clean, with_markers };

  Selection selection;
  Merging merging = Merging::none;
};

struct Applied {
  Strings refusals;  // If there are any, nothing was changed.
  bool could_merge = false;
  size_t files = 0;
  size_t merged = 0;
  Strings with_markers;
  Strings notes;
  std::string replaced;  // Where the files that were replaced or deleted are kept, if any were.
};

// Validates the selected changes, and lands them. If it is interrupted at any point, calling it again
// finishes the work. Applies take turns, so that each validates against what the one before has landed.
Applied apply(Draft& draft, const ApplyRequest& request);

// Removes the temporary file that an interrupted apply may have left in the project.
void remove_leftovers(const Draft& draft);

}  // namespace hutch::history
