#pragma once

#include "protocol/channel.h"

namespace hutch::supervisor {

// The body of the process that fetches relays' secrets for the gateway, which is too confined to
// run a command, and should hold no more of the caller's environment than it needs.
int keep_secrets(const std::vector<protocol::Relay>& relays, const protocol::Channel& gateway);

}  // namespace hutch::supervisor
