#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

namespace hutch::sandbox {

// Pid 1's life after set-up: starts what comes through `spawner`, reaps, and returns when the sandbox
// is to end. Nothing runs before the first request, which is the supervisor's go-ahead.
ipc::Ended serve(const plan::Plan& plan, const ipc::InitChannel& supervisor, const ipc::SpawnChannel& spawner,
                 const ipc::InitChannel& engine);

}  // namespace hutch::sandbox
