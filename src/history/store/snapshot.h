#pragma once

#include <algorithm>

#include "history/store/store.h"

namespace hutch::history {

// Descriptors and path lengths run out beyond these. What lies deeper is named, and left alone.
inline bool is_too_deep(const std::string& path) {
  return path.size() > 3000 || (path.size() > 800 && std::ranges::count(path, '/') > 400);
}

// How overlayfs marks a directory that covers the one below it.
constexpr const char* opaque_attribute = "user.overlay.opaque";
bool is_opaque(int directory);

struct Scope {
  enum class Kind : uint8_t {
    project,  // All but ignored folders and large ignored files.
    base,     // Of that, what a draft may need for a merge, if it has not changed since `began`.
    layers,   // A draft's own files, whole.
  };
  struct Root {
    std::string name;  // In the top tree.
    std::string location;
  };

  static constexpr int64_t most_base_bytes = int64_t{32} << 20;

  Kind kind = Kind::project;
  std::vector<Root> roots;
  Store::Cached cache;
  // What this snapshot has, or left out as ignored, is treated so again: the command can rewrite .gitignore.
  ObjectId first;
  int64_t began = 0;
  uint64_t limit = UINT64_MAX;  // For all that it covers.
  uint64_t room = UINT64_MAX;   // For what it adds to the store.
  bool may_leave_gaps = false;  // Where there is no room. Otherwise it throws.
  bool only_measures = false;
  // Hears of each piece of work before it is done, in rough microseconds.
  std::function<void(uint64_t cost)> on_work;

  // The project, and its git directory if that is outside it.
  static std::vector<Root> roots_of(const std::string& project, const std::string& git_directory);
};

struct Snapshot {
  ObjectId tree;
  uint64_t bytes = 0;
  size_t files = 0;
  std::map<Gap, Strings> gaps;
};

// It follows no link, and needs no cooperation from whoever is writing the files. Throws EFBIG past a bound.
Snapshot take_snapshot(Store& store, const Scope& scope);

}  // namespace hutch::history
