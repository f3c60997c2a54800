#pragma once

#include "protocol/channel.h"
#include "protocol/plan.h"

namespace hutch::sandbox {

// Pid 1's life after set-up: starts what comes through `door`, reaps, and returns when the sandbox
// is to end. Nothing runs before the first request, which is the supervisor's go-ahead.
protocol::Ended serve(const protocol::Plan& plan, const protocol::Channel& supervisor, const protocol::Channel& door,
                      const protocol::Channel& engine);

}  // namespace hutch::sandbox
