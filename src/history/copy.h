#pragma once

#include <sys/types.h>

#include <string>

namespace hutch::history {

struct CopyOptions {
  mode_t mode = 0600;
  bool keeps_times = false;
  bool is_durable = false;
};

// Copies an open regular file, as a reflink where that can be done. The destination must not exist.
void copy_file(int from, int to_directory, const std::string& to, const std::string& action, CopyOptions options);

// Copies a regular file, with its mode and times, or a link. The destination must not exist.
void copy_entry(int from_directory, const std::string& from, int to_directory, const std::string& to, bool durable);

}  // namespace hutch::history
