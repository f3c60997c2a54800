#pragma once

#include <map>
#include <span>

#include "changes/tree/entry.h"
#include "changes/tree/objects.h"

namespace hutch::changes {

// Entries by path.
using Entries = std::map<std::string, Entry>;

// The trees of snapshots. An empty id is an empty tree.
class Trees {
 public:
  explicit Trees(Objects& objects) : objects_(objects) {}

  [[nodiscard]] Tree read(const ObjectId& id) const;
  // The entries from a top tree down to `path`, as far as they exist. Then one with mode 0 if they stop short.
  std::vector<Entry> trail(const ObjectId& top, const std::string& path);
  Entry find(const ObjectId& top, const std::string& path) { return trail(top, path).back(); }
  Side side(const ObjectId& top) {
    return [this, top](const std::string& path) { return find(top, path); };
  }

  // Visits each path at which two trees differ, parents first. It doesn't look below a gap.
  using Visit = std::function<void(const std::string& path, const Entry& before, const Entry& after)>;
  void compare(const ObjectId& before, const ObjectId& after, const Visit& visit, const std::string& prefix = "",
               bool counts_times = false) const;
  [[nodiscard]] ChangeSet changes(const ObjectId& before, const ObjectId& after) const;

  // A top tree with another entry at a path of the project. The folders above it must be there.
  ObjectId with(const ObjectId& top, const std::string& path, const Entry& entry);

 private:
  const Tree& remembered(const ObjectId& id);
  ObjectId with_below(const ObjectId& id, std::span<const std::string> names, const Entry& entry);

  Objects& objects_;
  std::map<ObjectId, Tree> recent_;
  size_t remembered_entries_ = 0;
};

void sort_by_path(ChangeSet& changes);

}  // namespace hutch::changes
