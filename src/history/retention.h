#pragma once

#include "history/timeline.h"

namespace hutch::history {

// Drops the ended runs that are past their time, then the oldest until the store has no more than `target`
// bytes, and all that nothing needs any more. Drafts and live runs stay. It does nothing while another
// process has the store open. Returns what to tell the user.
Strings collect(Store& store, uint64_t target);

// The same before a run, if anything is due. It leaves a fifth of `size` free, since a run itself evicts nothing.
Strings make_room(Store& store, uint64_t size);

// Removes a run's record. Its files go at the next collection.
void forget_run(const std::string& directory);

}  // namespace hutch::history
