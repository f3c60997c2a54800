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

// True if they stage the same content. `git status` rewrites an index without changing that.
bool has_same_entries(const sys::FileTree& files, const sys::Path& one, const sys::Path& other);

}  // namespace hutch::git
