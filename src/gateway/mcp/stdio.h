#pragma once

#include "ipc/channel.h"

namespace hutch::gateway {

// The whole life of a process that stands between one stdio server and its client inside the agent's sandbox. It can
// open and start nothing. Returns 1 if the server failed while its client still wanted it.
int filter_stdio_server(ipc::GatewayChannel& supervisor);

}  // namespace hutch::gateway
