#pragma once

#include "history/drafts/changes.h"
#include "history/lander.h"

namespace hutch::history {

// What an apply does about one change.
struct Landing {
  const Change* change = nullptr;
  bool leaves_host = false;  // The change counts as dealt with all the same.
  bool is_partial = false;
  bool is_merged = false;
  std::optional<Version> instead;  // Of the draft's own file.
  std::optional<Base> next_base;   // After those two.
};

// Saves the host's files that will be replaced or removed. Returns where, if there are any.
std::string keep_replaced(const Draft& draft, const std::vector<Landing>& landings);

// Also notes in the draft what the host has then. `tick` is the file system's time before the changes were read.
void land(Draft& draft, const std::vector<Landing>& landings, Lander& lander, int64_t tick);

}  // namespace hutch::history
