#pragma once

#include "sys/file_tree.h"

namespace hutch::git {

struct IndexEntry {
  mode_t mode = 0;
  uint32_t size = 0;  // Of the file in the work tree, when git last looked.
};

// What the index says of a path, relative to the work tree. It reads no further than that path's place.
std::optional<IndexEntry> find_in_index(const sys::FileTree& files, const sys::Path& index, const std::string& path);

// Sorted. Of a split index, those of its shared part too. Throws past a limit.
std::vector<std::string> paths_in_index(const sys::FileTree& files, const sys::Path& index);

// True if those have the path, or one below it.
bool has_within(const std::vector<std::string>& sorted, const std::string& path);

// The paths of its submodules, and of other repositories that it has as commits.
std::vector<std::string> gitlinks_in_index(const sys::FileTree& files, const sys::Path& index);

// The paths that two indexes stage differently: `git status` rewrites one without changing any. Nothing if that can't
// be told.
std::optional<std::vector<std::string>> entries_that_differ(const sys::FileTree& files, const sys::Path& one,
                                                            const sys::Path& other);

}  // namespace hutch::git
