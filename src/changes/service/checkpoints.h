#pragma once

#include "changes/review/asker.h"
#include "changes/service/subject.h"

namespace hutch::changes {

// The requests about a run's or draft's own checkpoints.
ipc::CheckpointList list_checkpoints(ContentStore& store, Subject& subject);
// Returns the label.
std::string save_checkpoint(ContentStore& store, Subject& subject, const ipc::SaveCheckpoint& request);

}  // namespace hutch::changes
