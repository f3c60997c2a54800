#pragma once

#include <cstdint>
#include <string>

namespace hutch::bwrap {

// The bit set for "ALL", a name such as CAP_CHOWN in either case, or a number.
uint64_t capability_bits(const std::string& name);

}  // namespace hutch::bwrap
