#pragma once

#include <functional>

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

struct EarlierCopy {
  sys::Path tree;
  sys::Path list;
  bool is_compared = false;  // Byte by byte too, since a write through a mapping need move no time.
};

// Files that are still as an earlier copy has them become links to those. Returns the list for the next copy.
std::string copy_with_links(const sys::Path& from, const sys::Path& to, const EarlierCopy& earlier,
                            const std::function<bool(const std::string&)>& skips = {});

void remove_unless_latest(const sys::Path& copy);

}  // namespace hutch::images
