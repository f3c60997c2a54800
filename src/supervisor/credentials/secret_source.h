#pragma once

#include "ipc/channel.h"

namespace hutch::supervisor {

// The caller's, less all that points at the project.
Strings outside_environment(const std::string& search_path);

// Reads it, or runs its command. The command ends if `asker` hangs up.
std::string fetch_secret(const plan::Secret& secret, const ipc::AnswerChannel& asker);

}  // namespace hutch::supervisor
