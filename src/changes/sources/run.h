#pragma once

#include <set>

#include "changes/sources/timeline.h"

// A run that changes the project itself. Its changes are those between its checkpoints.
namespace hutch::changes {

// For a look at its project as it is now. That stores what it has room for.
SnapshotOptions present_of(ContentStore& store, const Timeline& run);

// Makes its directory, and takes `start`. `lock` is what shows that it is live. Returns what to tell the user.
Strings begin_run(ContentStore& store, Timeline& run, sys::Fd& lock, const OnProgress& on_progress);
// Takes `end`.
void end_run(ContentStore& store, Timeline& run, bool is_reviewed);

// Refuses rather than go past the store's bound.
ObjectId take_bounded(ContentStore& store, SnapshotOptions options, const Scope& scope);

// The files that were hidden from a run. A change to one is the user's own, and their content is shown to nobody.
class HiddenFiles {
 public:
  HiddenFiles(ContentStore& store, const Timeline& run);

  // True also for one that has gone along with its folder to another path.
  [[nodiscard]] bool includes(const Change& change) const;

 private:
  const Scope& scope_;
  std::set<std::pair<std::string, ObjectId>> versions_;  // By name.
};

}  // namespace hutch::changes
