#pragma once

#include "changes/sources/draft.h"
#include "changes/sources/timeline.h"

// The private copies of the user's settings, which later runs obey. A run's changes to them go back with it, and a
// draft has its own.
namespace hutch::changes {

// Empty if the run has none.
ObjectId snapshot_settings(ContentStore& store, const Timeline& run);

// The steps that take the run's changes back, by absolute path. Adds to `left` those that have changed again.
ChangeSet steps_to_undo_settings(ContentStore& store, const Timeline& run, Strings& left);

// Makes the draft's own layer of a state directory, or its own copy of such a file.
void provide_own_state(const plan::DraftedState& state);

}  // namespace hutch::changes
