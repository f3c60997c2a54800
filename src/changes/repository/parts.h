#pragma once

#include "changes/sources/scope.h"

namespace hutch::changes {

// Where a repository keeps its files, spelled as the paths of changes are.
struct GitPlace {
  std::string common;
  std::string own;  // For a linked worktree, its folder in there.
};

// What a file of a git directory is to git.
enum class GitPart : uint8_t {
  object,
  ref,             // With the logs of refs, `packed-refs` and reftables.
  checkout,        // HEAD, the index, and what an unfinished merge or rebase has noted.
  other_checkout,  // The same of another worktree.
  incidental,      // What git writes in passing, or can make again.
  plain,           // Such as its config and hooks.
};

GitPart part_of(const GitPlace& place, const std::string& path);

// True for a file in the object store of a git directory, LFS's too. Its name says what it holds.
bool is_git_object(const std::string& path);

struct RepositoryChanges {
  GitPlace place;
  ChangeSet changes;
};

// Takes all but the plain files of each repository out of `changes`. A repository counts if `known` has it, and
// the changes don't remove its whole directory.
std::vector<RepositoryChanges> take_repositories(const ContentStore& store, const Scope& scope, ChangeSet& changes,
                                                 const Side& known);

}  // namespace hutch::changes
