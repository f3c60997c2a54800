#pragma once

#include <deque>
#include <map>

#include "changes/review/selection.h"
#include "changes/sources/overlay.h"

namespace hutch::changes {

// A change of a file, with what a person should know of it.
struct Difference : Change {
  std::string remark;  // Why it would not land as it is.
  bool is_protected = false;
};

using Differences = std::deque<Difference>;

// Folders are left out.
Differences as_differences(ChangeSet changes);
Differences pending_differences(const Overlay& overlay);

// Differences as a person wants them: the source first, and the rest only summed up.
struct Review {
  Differences shown;
  std::map<std::string, Differences> ignored;  // By the topmost ignored folder, with a slash, or file.
  Differences git_data;
};

// `after` has the .gitignore files that count. Nothing is summed up that is protected, tracked before or after, or
// named; and with `shows_all`, only git's data.
Review sort_for_review(const ContentStore& store, const Scope& scope, Differences differences, const Side& after,
                       const Selection& selection, bool shows_all);

// The same, with why each would not land.
Review review_of_draft(const ContentStore& store, const Draft& draft, const Overlay& overlay, Differences differences,
                       const Selection& selection, bool shows_all, Strings& notes);

// Why a draft's change may not land, whatever the host has done. Otherwise empty.
std::string objection_to(const Draft& draft, const Overlay& overlay, const Change& change, const Selection& selection);
// Throws if the user named a path at which there is nothing.
void check_named(const Draft& draft, const Selection& selection, const Overlay& overlay);

// "node_modules/ (1204 files, 18.2 MiB)".
std::string describe_group(const std::string& name, const Differences& members);

}  // namespace hutch::changes
