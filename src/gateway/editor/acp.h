#pragma once

#include "ipc/channel.h"

namespace hutch::gateway {

// The whole life of a process that stands between an editor, on its standard streams, and the agent. It can open and
// start nothing.
int filter_acp(const ipc::GatewayChannel& supervisor);

}  // namespace hutch::gateway
