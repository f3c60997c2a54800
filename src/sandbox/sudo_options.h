#pragma once

#include <span>

#include "ipc/messages.h"

namespace hutch::sandbox {

struct SudoRequest {
  ipc::Spawn command;  // It has no arguments if there is nothing to run.
  bool is_background = false;
};

// What sudo's command line and the caller's variables ask for. `words` start with sudo's own name. Throws for an
// option that is not served.
SudoRequest read_sudo_options(std::span<char*> words);

}  // namespace hutch::sandbox
