#pragma once

#include "changes/review/asker.h"
#include "changes/sources/draft.h"

namespace hutch::changes {

// Each sends the patch or the summaries, and returns the notes on what those leave out.
Strings show_run(const Workbench& bench, const Asker& asker, const Timeline& run, const ipc::ShowDiff& request);
// `has_run` is for held changes, which are shown after those of their run.
Strings show_draft(const Workbench& bench, const Asker& asker, const Draft& draft, const ipc::ShowDiff& request,
                   bool has_run);

// One summary for each file of the project that a landing would change, up to a screenful or two.
void summarize_steps(const Workbench& bench, const Asker& asker, const ChangeSet& steps);

// "3 files changed: a, b and c; git's data".
std::string summarize_changes(const ContentStore& store, const Scope& scope, const ChangeSet& changes,
                              bool names_files);

}  // namespace hutch::changes
