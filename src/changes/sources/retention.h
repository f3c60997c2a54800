#pragma once

#include "changes/sources/timeline.h"

namespace hutch::changes {

// Drops the ended runs that are past their time, then the oldest until the store has no more than `target` bytes, and
// all that nothing needs any more. Drafts and live runs stay, and the `start` of the latest runs unless `target` is 0.
// It does nothing while another process has the store open. Returns what to tell the user.
Strings collect(ContentStore& store, uint64_t target);

// The same before a run, if anything is due. It leaves a fifth of `size` free, since a run itself evicts nothing.
Strings make_room(ContentStore& store, uint64_t size);

// Removes a run's record. Its files go at the next collection.
void forget_run(const std::string& directory);

}  // namespace hutch::changes
