#pragma once

#include "images/shared_layers.h"

// Copies of what root has changed for a project, which its drafts have for a lower layer. One is a folder with `upper`
// and the list `files`. The latest of each root also has `source`, with that root's path and version.
namespace hutch::images {

struct RootCopy {
  sys::Path directory;  // Empty if root has changed nothing.
  bool is_new = false;
  std::optional<std::string> unsettled;  // A path that a live run kept changing meanwhile.
};

// The latest, if root has changed nothing since. A new one has links to the files of that which are still the same.
RootCopy copy_root(const sys::Path& changes, const SharedLayers& shared);

void remove_unless_latest(const sys::Path& copy);

}  // namespace hutch::images
