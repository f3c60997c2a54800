#pragma once

#include "runner/e2b/peers.h"
#include "runner/e2b/snapshots.h"

namespace hutch::runner::e2b {

// Answers POST /sandboxes/ID/fork.
Reply fork_sandbox(Sandboxes& sandboxes, Snapshots& snapshots, const Peers& peers, const AgentRecord& source,
                   const Request& request);

}  // namespace hutch::runner::e2b
