#pragma once

#include "gateway/context.h"

// Moves bytes between two sockets without copying them. A pipe is held only while they move, so an
// idle connection costs none.
namespace hutch::gateway {

// Moves up to `most` of the bytes that are waiting, and returns how many.
Task<uint64_t> splice_burst(Context& context, Socket& from, Socket& to, uint64_t most = UINT64_MAX);

// Moves exactly `size` bytes, and adds them to `count` as they go.
Task<> splice_exactly(Context& context, Socket& from, Socket& to, uint64_t size, uint64_t& count);

}  // namespace hutch::gateway
