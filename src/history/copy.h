#pragma once

#include <string>

namespace hutch::history {

// Copies a regular file, with its mode and times, or a link. The destination must not exist.
void copy_entry(int from_directory, const std::string& from, int to_directory, const std::string& to, bool durable);

}  // namespace hutch::history
