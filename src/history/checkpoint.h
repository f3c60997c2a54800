#pragma once

#include "history/store/snapshot.h"
#include "history/timeline.h"

namespace hutch::history {

// The scope for a look at a run's project as it is now. It stores what it has room for.
Scope present_of(Store& store, const Timeline& run);

// Adds one to a timeline whose records the caller has locked.
void add_checkpoint(Store& store, Timeline& timeline, Checkpoint checkpoint);

// Of the run or draft in `directory`. With no label it makes one up. Returns the label.
// It evicts no other run's, and none but the command's own oldest.
std::string take_checkpoint(const sys::Path& state_directory, const std::string& directory, std::string label,
                            Checkpoint::Taker taker);

// What changed from one snapshot to another, directories aside.
Differences differences_between(Store& store, const Timeline& run, const ObjectId& before, const ObjectId& after,
                                Strings& notes);

}  // namespace hutch::history
