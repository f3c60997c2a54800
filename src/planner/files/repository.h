#pragma once

#include "git/layout.h"
#include "planner/files/layout.h"

// What the planner does about git.
namespace hutch::planner {

git::UserFiles git_user_files(const config::Caller& caller);

struct Checkout {
  std::optional<git::Repository> repository;  // Whose work tree the project is.
  Path enclosing;                             // Or else the top of the work tree that the project is in.
  Steps steps;                                // The grant of a git directory that is outside the project.
};

Checkout find_checkout(const Policy& policy, const Site& site, Notes& notes);

struct GitProtections {
  Strings paths;                    // The files that make git run code.
  std::vector<plan::Guard> guards;  // Those of repositories that don't exist yet.
  sys::Paths worktree_lists;
  Steps stand_ins;  // The `.git` files of the worktrees that are out of view, so that git doesn't prune them.
};

GitProtections plan_git_protections(const Policy& policy, const Site& site, const Checkout& checkout,
                                    const Layout& layout, Notes& notes);

// The repository's config, if hutch's own rule alone protects it, and a private copy can stand in.
std::optional<plan::GitConfig> plan_git_config(const Policy& policy, const Site& site, const Checkout& checkout,
                                               const Layout& granted, const Restrictions& restrictions);
// The finished steps, with a link to the copy in place of the read-only original.
Steps with_config_copy(Steps steps, const plan::GitConfig& config);

}  // namespace hutch::planner
