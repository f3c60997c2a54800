#pragma once

#include "sys/path.h"

// Trees that an overlay stacks.
namespace hutch::images {

bool hides_all_below(const sys::Path& folder);
void set_hides_all_below(const sys::Path& folder, bool hides);

// Afterwards `tree` alone shows what an overlay of the two would, on whatever is below both. It copies the files: a
// hard link would show in their count of links, and gzip refuses such a file.
void merge_into(const sys::Path& tree, const sys::Path& lower);

}  // namespace hutch::images
