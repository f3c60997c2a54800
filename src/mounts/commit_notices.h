#pragma once

#include "git/review.h"
#include "ipc/watch_messages.h"

namespace hutch::mounts {

// What to tell the user of a run's commits, where hidden and protected files kept git from doing as on the host.
Strings review_commits(const plan::Plan& plan, git::RunReview& git, const ipc::WatchRun& run, const Strings& waiting);

}  // namespace hutch::mounts
