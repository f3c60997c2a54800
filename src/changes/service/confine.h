#pragma once

#include <functional>

#include "sys/path.h"
#include "sys/text.h"

namespace hutch::changes {

// All that one request may read and write, beside the system's programs.
struct Reach {
  sys::Path state_directory;
  Strings writable;
  Strings readable;
  bool has_other_users = false;  // Some files may belong to a container's.
  bool uses_git = false;
  sys::Path bench;  // A folder for git's work. One in memory would cost a copy of the host's mounts.
};

// Runs `work` with no network, no other file, a list of system calls and a limit on memory, for good. Within its reach
// it can open files of any mode. It gets git's path, which is empty if there is none or it isn't needed.
void run_confined(const Reach& reach, const std::function<void(const std::string& git)>& work);

}  // namespace hutch::changes
