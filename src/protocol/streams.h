#pragma once

#include <array>

namespace hutch::protocol {

// Refuses a directory among a command's standard streams: it would bypass every mount rule.
void check_streams(const std::array<int, 3>& streams);

}  // namespace hutch::protocol
