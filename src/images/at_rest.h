#pragma once

#include <functional>
#include <optional>

#include "sys/path.h"

namespace hutch::images {

enum class Heed : uint8_t { all, only_below, none };

struct LiveTree {
  sys::Path top;
  int tries = 5;
  std::function<Heed(const std::string&)> heed = {};  // Which changes count, at a path below the top.
};

// Calls `copy` until nothing in a tree that a sandbox can write has changed meanwhile. Such a copy is the tree at one
// moment, as after a crash, which a database recovers from. Returns a path that kept changing, or nothing.
std::optional<std::string> copy_at_rest(const LiveTree& tree, const std::function<void()>& copy);

}  // namespace hutch::images
