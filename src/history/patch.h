#pragma once

#include "history/changes.h"

namespace hutch::history {

struct FilePatch {
  const Change* change;
  std::string text;  // In git's format.
  size_t added = 0;
  size_t removed = 0;
  bool binary = false;
};

// Patches for the changes to files and links. If they are `for_applying`, binary files are included,
// and a file with terminal controls counts as binary, so that the patch never holds any.
std::vector<FilePatch> make_patches(const Draft& draft, const std::vector<Change>& changes, bool for_applying);

}  // namespace hutch::history
