#pragma once

#include <span>

namespace hutch::sandbox {

// hutch's life when a machine's command runs it as sudo. `words` start with that name. Returns the exit status.
int act_as_sudo(std::span<char*> words);

}  // namespace hutch::sandbox
