#pragma once

#include "config/caller.h"
#include "sys/file_tree.h"

namespace hutch::supervisor {

// The repository of which a project says that it is a linked worktree.
struct WorktreeClaim {
  sys::Path repository;    // Its main work tree, or its own folder if it is bare. Empty unless it points back.
  bool is_proven = false;  // The user's own git made the two files that say so.
};

WorktreeClaim find_worktree_claim(const config::Caller& caller, const sys::FileTree& files, const sys::Path& project);

}  // namespace hutch::supervisor
