#pragma once

#include "history/patch.h"
#include "history/review.h"

namespace hutch::cli {

// With control characters spelled out.
void print_patch_text(std::string_view text, bool has_colour);

// "node_modules/ (1204 files, 18.2 MiB)".
std::string describe_group(const std::string& name, const history::Differences& members);

// Asks about each file, hunk and group of `review`, and notes the answers in `selection`. `verb` is what a yes does.
// False if nothing was accepted.
bool choose_from(const history::Review& review, history::Workbench& bench, const std::string& verb,
                 history::Selection& selection);

}  // namespace hutch::cli
