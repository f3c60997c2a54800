#pragma once

#include "plan/plan.h"

namespace hutch::protect {

// The empty mount points that a run needs in the project. Runs share them, and the last one removes them.
class Placeholders {
 public:
  explicit Placeholders(const std::vector<plan::Placeholder>& wanted);
  Placeholders(const Placeholders&) = delete;
  Placeholders& operator=(const Placeholders&) = delete;
  ~Placeholders() { release(); }

  void release() noexcept;

 private:
  std::vector<std::pair<sys::Path, sys::Fd>> locks_;
};

// Removes one that no run is using. If something was put in it, it becomes an ordinary file or folder.
void remove_placeholder(const sys::Path& path) noexcept;

}  // namespace hutch::protect
