#pragma once

#include <map>
#include <set>

#include "changes/repository/commits.h"
#include "changes/repository/state.h"

// Takes a repository back by its meaning. A ref moves only if it still has the value that the run left, and objects are
// only ever added.
namespace hutch::changes {

struct UndoneRepository {
  const Workbench& bench;
  const Scope& scope;
  std::string keeping;  // Refs below this name keep the commits that go.
  Side now;
  Side target;
  std::vector<Side> ours;                     // As the run left it, and as its undos did.
  std::vector<std::pair<Side, Side>> pauses;  // While the agent was idle.
  std::set<std::string> restored_files;
  bool forces = false;
};

struct GitUndo {
  ChangeSet objects;
  ChangeSet state;
  Strings notes;
  std::map<std::string, Strings> left;  // By the reason.
  std::string refusal;
};

// `repository` has the changes from now to the target.
GitUndo plan_git_undo(const UndoneRepository& context, const RepositoryChanges& repository);

constexpr const char* changed_later = "changed after the run ended, so left; --force restores that too";
constexpr const char* changed_while_idle =
    "changed while the agent was idle, so left; name it, or --force restores it too";
constexpr const char* of_another_worktree = "another worktree's, so left; --force restores that too";

}  // namespace hutch::changes
