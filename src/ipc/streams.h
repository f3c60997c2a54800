#pragma once

#include <array>

#include "sys/text.h"

namespace hutch::ipc {

// Refuses a directory among a command's standard streams: it would bypass every mount rule.
void check_streams(const std::array<int, 3>& streams);

// The pipes that a command's arguments name, as a shell's `<(...)` does with /dev/fd/63. Call it before
// opening anything. Of any other descriptor that they name, the user is told that it stays outside.
std::vector<int> pipes_named_in(const Strings& arguments);

}  // namespace hutch::ipc
