#pragma once

#include <functional>
#include <optional>

#include "sys/path.h"

namespace hutch::images {

struct LiveTree {
  sys::Path top;
  int tries = 5;
  std::function<bool(const std::string&)> ignores = {};  // Takes paths below the top.
};

// Calls `copy` until nothing in a tree that a sandbox can write has changed meanwhile. Such a copy is the tree at one
// moment, as after a crash, which a database recovers from. Returns a path that kept changing, or nothing.
std::optional<std::string> copy_at_rest(const LiveTree& tree, const std::function<void()>& copy);

}  // namespace hutch::images
