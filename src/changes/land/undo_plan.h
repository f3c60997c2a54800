#pragma once

#include <map>

#include "changes/land/lander.h"
#include "changes/repository/workbench.h"
#include "changes/review/selection.h"
#include "changes/sources/timeline.h"

namespace hutch::changes {

// What an undo takes back, and what stays and why.
struct UndoPlan {
  Landing landing;
  std::map<std::string, Strings> left;  // Paths, by the reason with its fix.
  Strings notes;
  Strings refusals;  // If there are any, nothing may be changed.
  Strings merged;    // The ids of the files that it has made.
  bool has_failed = false;
};

// From `now` to `target`. It changes nothing. `saved_as` is the label that `now` will have.
UndoPlan plan_undo(const Workbench& bench, const Timeline& run, const ObjectId& now, const Checkpoint& target,
                   const Selection& selection, bool forces, const std::string& saved_as);

}  // namespace hutch::changes
