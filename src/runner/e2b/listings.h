#pragma once

#include "runner/e2b/peers.h"
#include "runner/e2b/snapshots.h"

// The lists of sandboxes and snapshots, of the whole fleet, in pages.
namespace hutch::runner::e2b {

Reply list_sandboxes(const Sandboxes& sandboxes, const Peers& peers, const Request& request);
Reply list_snapshots(const Snapshots& snapshots, const Peers& peers, const Request& request);

}  // namespace hutch::runner::e2b
