#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "sys/files.h"

namespace hutch::changes {

// Why a snapshot has no copy of something that was there. The numbers are stored.
enum class Gap : uint8_t {
  none = 0,
  ignored = 1,  // And a tool can rebuild it.
  unreadable = 2,
  too_large = 3,
  too_deep = 4,
  changing = 5,
  linked = 6,  // The store has another name for the file itself, which survives its removal but not a write.
};

std::string_view describe(Gap gap);

// What is at one path: in the project, a draft or a checkpoint.
struct Entry {
  std::string name;  // Only in a stored folder.
  mode_t mode = 0;   // 0 if there is nothing.
  Gap gap = Gap::none;
  bool is_opaque = false;  // A folder of an overlay's, which covers the one below it.
  int64_t size = 0;
  // With these unchanged, a file need not be read again. `changed` is 0 if that can't be relied on.
  int64_t modified = 0;
  int64_t changed = 0;
  uint64_t inode = 0;
  std::string content;  // The id of a stored file or folder, or a link's target.
  std::string file;     // Where the bytes are, if not in the store.

  static Entry of(const sys::Stat& status);
  // Of `name` in `parent`, which is at `file`.
  static Entry of(const sys::Stat& status, int parent, const std::string& name, std::string file);
  // Nothing if a link is on the way there. An empty mount point of hutch's is nothing too.
  static Entry at(const std::string& file);

  [[nodiscard]] bool exists() const { return mode != 0; }
  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
  [[nodiscard]] bool is_regular() const { return S_ISREG(mode); }
  // True for what git could track.
  [[nodiscard]] bool is_file() const { return is_regular() || S_ISLNK(mode); }
  [[nodiscard]] bool is_whiteout() const { return S_ISCHR(mode); }
  [[nodiscard]] bool has_tree() const { return is_directory() && gap == Gap::none; }
  [[nodiscard]] bool has_object() const {
    return file.empty() && !content.empty() && (gap == Gap::none || gap == Gap::linked) && !S_ISLNK(mode);
  }
  // For two of snapshots: true if restoring one over the other would change nothing at this path itself.
  [[nodiscard]] bool looks_like(const Entry& other) const;
  // For two looks at one place: true if nothing has written or replaced it in between.
  [[nodiscard]] bool is_untouched_since(const Entry& earlier) const;

  bool operator==(const Entry&) const = default;
};

// Paths are relative to the project, or absolute if they are outside it.
struct Change {
  std::string path;
  Entry before;
  Entry after;

  [[nodiscard]] bool involves_a_file() const {
    return (before.exists() && !before.is_directory()) || (after.exists() && !after.is_directory());
  }
};

// Sorted by path, so that a folder comes before what is in it. Not a vector, whose growing needs twice the memory.
using ChangeSet = std::deque<Change>;

// One state of a project, as far as looking up a path goes.
using Side = std::function<Entry(const std::string& path)>;

// Sorted by name. A snapshot's top one has "." for the project, and the absolute path of each place outside it.
using Tree = std::vector<Entry>;

std::string encode_tree(const Tree& tree);
Tree decode_tree(std::string_view text);
// One with mode 0 if there is none.
const Entry& entry_in(const Tree& tree, std::string_view name);

}  // namespace hutch::changes
