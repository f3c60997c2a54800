#pragma once

#include "history/drafts/draft.h"
#include "history/store/snapshot.h"
#include "history/timeline.h"

// A draft's own files as a whole: its checkpoints, and new drafts that are made from them.
namespace hutch::history {

// Its `start` has no changes.
Timeline timeline_of(const Draft& draft);

// Brings the record up to date, and returns the scope of a checkpoint. The caller has locked the records.
Scope prepare_layers(Store& store, Draft& draft, const Timeline& timeline);

// Each makes the draft `name`, or leaves nothing. An empty label stands for now, or for where a run ended.
void fork_draft(Draft& from, const std::string& label, const std::string& name);
void fork_run(const sys::Path& state_directory, const Timeline& run, const std::string& label, const std::string& name);

// Takes a draft back to a checkpoint. Returns the label of a new one, of what it was before.
std::string rewind_draft(Draft& draft, const std::string& label);

// Gives the removals that a live overlay left no trace of their whiteouts. The overlay must not be mounted.
void mark_fresh_removals(Draft& draft);

}  // namespace hutch::history
