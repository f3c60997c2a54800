#pragma once

namespace hutch::gateway {

// Leaves this process its sockets, and what name resolution reads. Call it before starting a thread.
void confine_gateway();

}  // namespace hutch::gateway
