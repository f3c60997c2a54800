#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

namespace hutch::sandbox {

// Moves into a child user and mount namespace with the same ids, which locks the view's mounts.
// Without it, the engine could remount a read-only grant writable.
void lock_view(const plan::SubordinateIds& ids, int self);

// Moves into a child user namespace with the same ids, so that root has no power over the engine's mounts.
void nest_all_ids(const plan::SubordinateIds& ids, int self, int other_namespaces = 0);

// How long containers that handle TERM get to end, as a database needs to.
constexpr Milliseconds container_grace{5000};

// Leaves a process behind as root, in pid and mount namespaces of its own, to run podman from the
// first connection on. It sends warnings on the channel returned, takes Stop, and hangs up when done.
ipc::InitChannel start_podman(const plan::ContainersPlan& engine, bool is_in_image);

}  // namespace hutch::sandbox
