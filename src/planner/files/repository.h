#pragma once

#include "git/config_merge.h"
#include "git/layout.h"
#include "planner/files/layout.h"

// What the planner does about git.
namespace hutch::planner {

git::UserFiles git_user_files(const Site& site);

struct Checkout {
  std::optional<git::Repository> repository;  // Whose work tree the project is.
  Path enclosing;                             // Or else the top of the work tree that the project is in.
  Steps steps;                                // The grant of a git directory that is outside the project.
};

// A draft is kept under `name`.
Checkout find_checkout(const Policy& policy, const Site& site, const std::string& name, Notes& notes);

struct GitProtections {
  Strings paths;     // The files that make git run code, and stay read-only.
  Strings programs;  // Those whose changes are held.
  Strings configs;   // Among `paths`.
  sys::Paths repositories;
  sys::Paths hooked_work_trees;
  bool has_remotes = false;
  std::map<Path, git::Values> outer_settings;  // By repository, and without secrets.
  sys::Paths worktree_lists;
  std::vector<plan::GitHelp::Removable> removable;
  Steps stand_ins;  // The `.git` files of the worktrees that are out of view, so that git doesn't prune them.
  Strings commit_notices;
};

GitProtections plan_git_protections(const Policy& policy, const Site& site, const Checkout& checkout,
                                    const Layout& layout, Notes& notes);

}  // namespace hutch::planner
