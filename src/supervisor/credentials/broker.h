#pragma once

#include "ipc/channel.h"

namespace hutch::supervisor {

// The body of the process that runs errands for the gateway, which is too confined to run a command,
// and should hold no more of the caller's environment than it needs.
int serve_errands(const plan::NetworkPlan& network, const ipc::BrokerChannel& gateway,
                  const ipc::SpawnChannel& spawner);

}  // namespace hutch::supervisor
