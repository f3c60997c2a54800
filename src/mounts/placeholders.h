#pragma once

#include "plan/plan.h"

namespace hutch::mounts {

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

// True for an empty file that stands for nothing.
bool is_placeholder_file(const sys::Path& path);

// Makes an ordinary file of one that the host has written.
void keep_if_written(int file);

// Removes one that no run is using. If something was put in it, it becomes an ordinary file or folder.
void remove_placeholder(const sys::Path& path) noexcept;

}  // namespace hutch::mounts
