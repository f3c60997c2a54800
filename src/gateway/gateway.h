#pragma once

#include "ipc/channel.h"

namespace hutch::gateway {

// Takes its plan and sockets from the supervisor, and serves them until the supervisor hangs up.
[[noreturn]] void run_gateway(const ipc::GatewayChannel& supervisor);

}  // namespace hutch::gateway
