#pragma once

#include "sandbox/file_entries.h"

namespace hutch::sandbox {

// Sends each change in a folder, until the asker goes away. Throws if any would be missed.
void watch_folder(const std::string& top, bool is_recursive, EntrySender& sender);

}  // namespace hutch::sandbox
