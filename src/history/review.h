#pragma once

#include <map>

#include "history/selection.h"
#include "history/version.h"
#include "sys/file_tree.h"

namespace hutch::history {

// Differences as a person wants them: the source first, and the rest only summed up.
struct Review {
  Differences shown;
  std::map<std::string, Differences> ignored;  // By the topmost ignored folder, with a slash, or file.
  Differences git_data;
};

// `after` has the .gitignore files that count. Nothing is summed up that is protected, tracked before or
// after, or named; and with `shows_all`, only git's data.
Review sort_for_review(const Setting& setting, Differences differences, const sys::FileTree& after,
                       const Selection& selection, bool shows_all);

}  // namespace hutch::history
