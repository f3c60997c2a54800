#pragma once

#include <set>

#include "changes/land/lander.h"
#include "changes/repository/drafted.h"
#include "changes/review/selection.h"
#include "changes/sources/overlay.h"

namespace hutch::changes {

constexpr const char* changed_on_host = "it changed on the host since the draft began";

// A draft's changes, carried over to the project as it is now.
struct Carried {
  Landing landing;
  std::set<std::string> settled;  // The draft's later changes of these paths start from what it has there now.
  Entries in_part;                // Or from these, if only some hunks land.
  ipc::DraftLanded report;
  bool is_whole = true;  // Nothing of what it was given stays behind.
};

struct CarryOptions {
  Side host;
  const Selection& selection;
  ipc::Merging merging = ipc::Merging::none;
  bool is_rebase = false;
};

// It changes nothing. Commits come as a rebase or a fast-forward would bring them, whole, or else they wait on a branch
// while no file is touched.
Carried carry_over(const Workbench& bench, const Draft& draft, const Overlay& overlay, ChangeSet changes,
                   const CarryOptions& options);

// The folders that have the objects of one of a draft's repositories.
Strings objects_of(const ContentStore& store, const Draft& draft, const std::string& git_directory);

}  // namespace hutch::changes
