#pragma once

#include "ipc/engine_messages.h"

namespace hutch::changes {

// Gives each file that has a hard link outside the project an inode of its own, so that a write stays in the project.
// Returns what to tell the user. Throws if it can't, and has then changed no content.
Strings separate_links(const ipc::SeparateLinks& request, const sys::Path& state_directory);

}  // namespace hutch::changes
