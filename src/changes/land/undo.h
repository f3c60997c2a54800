#pragma once

#include "changes/review/asker.h"
#include "changes/sources/timeline.h"

namespace hutch::changes {

// Takes a run's project back to a checkpoint. If it is interrupted, calling it again finishes the work.
ipc::RunUndone undo_run(const Workbench& bench, const Asker& asker, Timeline& run, const ipc::UndoRun& request);

// The checkpoint from before the run's last turn.
const Checkpoint& before_last_turn(const Timeline& run);

}  // namespace hutch::changes
