#pragma once

#include "protocol/channel.h"
#include "protocol/plan.h"

namespace hutch::sandbox {

// Moves into a child user and mount namespace with the same ids, which locks the view's mounts.
// Without it, the engine could remount a read-only grant writable.
void lock_view(const protocol::SubordinateIds& ids, int self);

// Leaves a process behind as root, in pid and mount namespaces of its own, to run podman from the
// first connection on. It sends warnings on the channel returned, takes Stop, and hangs up when done.
protocol::Channel start_engine(const protocol::EnginePlan& engine);

}  // namespace hutch::sandbox
