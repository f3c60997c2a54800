#pragma once

#include "ipc/channel.h"

namespace hutch::gateway {

// The whole life of a process that makes one OAuth login for `hutch login --mcp`, confined as the gateway is.
int sign_in_to_server(const ipc::GatewayChannel& user);

}  // namespace hutch::gateway
