#pragma once

#include <map>

#include "history/selection.h"
#include "history/timeline.h"

namespace hutch::history {

struct UndoRequest {
  std::string label = Timeline::start;
  Selection selection;
  bool forces = false;
};

struct Undone {
  size_t files = 0;
  bool has_git_data = false;
  std::string saved_as;                      // The checkpoint of what was there before. Empty if nothing changed.
  std::map<std::string, Strings> remaining;  // Paths that still differ, by the reason, with its fix.
};

// What `undo` would change, from now to then.
Differences preview_undo(const sys::Path& state_directory, Timeline& run, const UndoRequest& request);

// Takes a run's project back to a checkpoint. If it is interrupted, calling it again finishes the work.
Undone undo(const sys::Path& state_directory, Timeline& run, const UndoRequest& request);

}  // namespace hutch::history
