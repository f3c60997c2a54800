#pragma once

#include <map>
#include <set>

#include "changes/tree/backlog.h"

namespace hutch::changes {

// How overlayfs marks a folder that covers the one below it.
constexpr const char* opaque_attribute = "user.overlay.opaque";
bool is_opaque(int directory);

struct SnapshotOptions {
  struct Root {
    enum class Kind : uint8_t { work_tree, git_directory, whole };

    std::string name;  // In the top tree.
    std::string location;
    Kind kind = Kind::whole;
  };

  std::vector<Root> roots;
  ContentStore::Cached cache;
  // What this snapshot has, or left out as a tool's, is treated so again: the command can rewrite .gitignore.
  ObjectId first;
  std::set<std::string> needed;     // Folders that it takes even if a tool could rebuild them.
  int64_t notes_changes_since = 0;  // In the folders that it leaves out.
  uint64_t limit = UINT64_MAX;      // For all that it covers, less what git ignores.
  uint64_t room = UINT64_MAX;       // For what it adds to the store.
  bool may_leave_gaps = false;      // Where there is no room. Otherwise it throws.
  OnProgress on_progress;
};

struct Snapshot {
  ObjectId tree;
  std::map<Gap, Strings> gaps;
};

// It needs no cooperation from whoever is writing the files. Throws EFBIG past a bound.
Snapshot take_snapshot(ContentStore& store, const SnapshotOptions& options);

// The database that a file would be a journal or index of, by its name. Otherwise the path itself.
std::string database_of(const std::string& path);

}  // namespace hutch::changes
