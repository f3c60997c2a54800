#pragma once

#include "changes/sources/draft.h"

// A draft's own checkpoints, and new drafts that are made from them or from a run's.
namespace hutch::changes {

// Its `start` has no changes.
Timeline timeline_of(const Draft& draft);

// Stores its files and its record. The caller has locked the records.
ObjectId take_draft_snapshot(ContentStore& store, const Draft& draft, const Timeline& timeline, bool is_bounded);
// The same as a checkpoint of hutch's own, PREFIX-N. Returns that label.
std::string save_draft(ContentStore& store, const Draft& draft, const std::string& prefix);

// Each fills the new draft `name`, or leaves nothing. An empty label stands for now, or for where a run ended.
void fork_draft(ContentStore& store, Draft& from, const std::string& label, const std::string& name);
void fork_run(ContentStore& store, const Timeline& run, const std::string& label, const std::string& name);

// Takes a draft back to a checkpoint. Returns the label of a new one, of what it was before.
std::string rewind_draft(ContentStore& store, Draft& draft, const std::string& label);

}  // namespace hutch::changes
