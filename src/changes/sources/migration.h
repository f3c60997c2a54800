#pragma once

#include "changes/sources/draft.h"

namespace hutch::changes {

// Loads a draft, and first brings one of version 1 up to date. That lay on the live project, noted the host's side
// of each changed path, and if it held files, marked a removal with a FIFO.
void open_draft(ContentStore& store, Draft& draft, bool has_locked_records = false);

}  // namespace hutch::changes
