#pragma once

#include <functional>

#include "sys/files.h"

// The one walk over a tree that a command may have made, and may be changing. It follows no link.
namespace hutch::sys {

// Descriptors and path lengths run out beyond these.
constexpr size_t most_levels = 400;
constexpr size_t most_path_bytes = 3000;

bool is_too_deep(const std::string& path);

struct Found {
  int parent;  // The folder that has `name`.
  const std::string& name;
  const std::string& path;
  const Stat& status;
  bool is_too_deep;  // So the walk won't go into it.

  [[nodiscard]] bool is_directory() const { return S_ISDIR(status.st_mode); }
};

// Only `visit` is needed. What vanishes meanwhile is passed over.
struct Walker {
  // True to go into a folder.
  std::function<bool(const Found& found)> visit;
  // Before and after a folder's entries. The first may reorder them.
  std::function<void(const Found& folder, int opened, std::vector<DirectoryEntry>& entries)> enter;
  std::function<void(const Found& folder, int opened)> leave;
  // For what can't be inspected or opened. Without it, that is an error.
  std::function<void(const std::string& path, bool is_directory)> miss;
  // True for a folder, in the one that was just entered, that a second thread should read ahead.
  std::function<bool(const std::string& name)> expects;

  // The top is `name` in `parent`, and is called `path`. Below ".", paths have no prefix.
  void walk(int parent, const std::string& name, const std::string& path) const;
};

// The bytes that a tree takes, as far as it can be read. One that is nested too deeply to measure counts as endless.
uint64_t disk_usage(const std::string& path);

}  // namespace hutch::sys
