#pragma once

#include "changes/review/asker.h"
#include "changes/sources/draft.h"

namespace hutch::changes {

// Validates the selected changes, and lands them. A refusal changes nothing. If it is interrupted at any point,
// calling it again finishes the work.
ipc::DraftLanded apply_draft(const Workbench& bench, const Asker& asker, const ipc::ApplyDraft& request);

// Has a draft start from the project as it is now, with its changes carried over.
ipc::DraftLanded rebase_draft(const Workbench& bench, const ipc::RebaseDraft& request);

// An apply has checkpoints as a run does, under this name.
inline std::string name_of_apply(const std::string& draft) { return draft.substr(0, 50) + ".apply"; }

// After an undo of its apply: gives a draft its changes back. Returns what to tell the user.
std::string unapply_draft(ContentStore& store, const Timeline& apply);

}  // namespace hutch::changes
