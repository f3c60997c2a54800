#pragma once

#include "ipc/channel.h"

namespace hutch::supervisor {

// The body of the process that fetches relays' secrets for the gateway, which is too confined to
// run a command, and should hold no more of the caller's environment than it needs.
int serve_secrets(const std::vector<plan::Relay>& relays, const ipc::Channel& gateway);

}  // namespace hutch::supervisor
