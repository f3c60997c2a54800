#pragma once

#include "inspect/mount_table.h"
#include "inspect/walk.h"

// The search for sockets, split between one walk on the host and what differs in each sandbox.
// Mount points cut the tree into regions; a sandbox inherits a region if the kernel's two tables
// give it the same location.
namespace hutch::inspect {

struct Baseline {
  std::string mountinfo;
  Strings boundaries;  // Every mount point of the host or of any sandbox.
  Strings roots;       // Those whose regions were walked.
  Walked walked;
  void fields(auto& each) { each(mountinfo, boundaries, roots, walked); }
};

struct Searched {
  Walked own;        // In the regions that differ from the host's.
  Walked inherited;  // What the baseline found, confirmed inside.
  Strings blind;     // Inherited regions that the baseline did not walk.
  void fields(auto& each) { each(own, inherited, blind); }
};

Baseline walk_baseline(const std::vector<MountTable>& sandboxes, const Progress& progress);

// Runs inside a sandbox, whose own table is `own`.
Searched search_inside(const Baseline& baseline, const MountTable& own);

}  // namespace hutch::inspect
