#pragma once

#include "planner/site.h"

namespace hutch::planner {

// One hide, protect, unhide or unprotect entry, with the part before its first wildcard resolved.
struct PathEntry {
  // Only `rest` may hold wildcards. `files` is the tree in which links are followed.
  static PathEntry of(const std::string& start, const std::string& rest, const Origin& origin,
                      const sys::FileTree& files);
  // For a path that hutch found itself, in which no character is a wildcard.
  static PathEntry literal(const std::string& spelled, const Origin& origin, const sys::FileTree& files);

  [[nodiscard]] std::string pattern() const;
  // Unless it is a glob. A link as its last component is not followed.
  [[nodiscard]] Path path() const { return directory.path / rest; }

  Origin origin;
  Resolved directory;
  std::string rest;
  bool is_glob = false;
};

// What a policy hides, or what it protects: its entries, less what is lifted from those of profiles.
struct PathSelection {
  PathSelection(const config::PathSpecs& chosen, const config::PathSpecs& lifting, const Site& site,
                const sys::FileTree& files, Notes& notes);

  [[nodiscard]] bool is_lifted(const Origin& origin, const Path& path) const;
  // True if an entry names `path` or a directory above it, however either was spelled.
  [[nodiscard]] bool covers(const Path& path) const;

  std::vector<PathEntry> entries;
  std::vector<PathEntry> lifts;
  Strings lifted_patterns;

 private:
  std::vector<std::pair<std::string, Origin>> patterns_;
};

}  // namespace hutch::planner
