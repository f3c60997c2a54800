#pragma once

#include <map>
#include <set>

#include "changes/repository/commits.h"
#include "changes/repository/state.h"

// What a draft has done in a repository, carried over by its meaning to the repository as the host has it now.
namespace hutch::changes {

struct DraftedRepository {
  const Workbench& bench;
  const Scope& scope;
  std::string draft;
  Side base;
  Side drafted;
  Side host;
  std::function<Strings(const std::string& git_directory)> objects_of;  // The folders that have the draft's.
  std::string scratch;                                                  // A folder on the disk, for packs.
  bool is_rebase = false;  // The result is for the draft, whose own branch then follows the host's.
};

struct GitLanding {
  ChangeSet objects;
  ChangeSet state;
  Strings notes;
  std::string refusal;
  bool has_commits = false;      // On the draft's HEAD.
  bool is_replayed = false;      // Onto a checkout that the host has changed.
  bool leaves_checkout = false;  // The commits are on a branch that isn't checked out, so no file may be touched.
  bool is_diverted = false;      // And that branch is hutch's own.
  Strings committed;             // The paths that those commits change.
  std::map<std::string, std::string> renamed_by_host;
  std::map<std::string, std::string> renamed_by_draft;
};

// With `leaves_checkout`, it leaves HEAD and the index alone, whatever the host has done.
GitLanding plan_git_landing(const DraftedRepository& context, const RepositoryChanges& repository,
                            bool leaves_checkout);

// For people: each ref that moved, with its new commits. Then a patch of what the new commits change at other paths
// than `shown`.
Strings describe_commits(const Workbench& bench, const Scope& scope, const RepositoryChanges& repository,
                         const Side& before, const Side& after, const Strings& objects,
                         const std::set<std::string>& shown);

}  // namespace hutch::changes
