#pragma once

#include <map>

#include "sys/file_tree.h"

// Refs that are kept as files. A repository that uses reftable seems to have none.
namespace hutch::git {

// By full name, each with its object's id. Symbolic refs are left out.
using Refs = std::map<std::string, std::string>;

// As git-check-ref-format(1) has it, and under `refs/`.
bool is_ref_name(std::string_view name);
// The id that the text of a loose ref, or a detached HEAD, holds. Otherwise empty.
std::string object_id_in(std::string_view text);
Refs parse_packed_refs(std::string_view text);
Refs read_refs(const sys::FileTree& files, const sys::Path& common);

struct WorkTree {
  sys::Path directory;  // Its own part of the repository: for the main one, the common directory.
  sys::Path pointer;    // The `.git` file of a linked one.
  std::string branch;   // Empty if HEAD is detached.
};

std::vector<WorkTree> work_trees_of(const sys::FileTree& files, const sys::Path& common);

}  // namespace hutch::git
