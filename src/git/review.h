#pragma once

#include <ctime>
#include <functional>

#include "git/layout.h"

namespace hutch::git {

// Runs a command in the work tree, and returns its output if it succeeds. It must be confined:
// whatever a run left in the repository may make git run code.
using ConfinedRunner = std::function<std::optional<std::string>(const Strings& command)>;

// Questions about what a run did to a repository.
class RunReview {
 public:
  // Notes where HEAD and the index are, at the cost of a few small reads. With an empty
  // `repository`, nothing has ever changed.
  RunReview(Repository repository, sys::Path work_tree, ConfinedRunner run);

  [[nodiscard]] bool has_changed() const;
  // True if HEAD is at another commit.
  [[nodiscard]] bool has_moved() const {
    return !repository_.directory.empty() && position().branch_tip != start_.branch_tip;
  }
  // Paths are absolute, here and below.

  // The files within `paths` that are not as the index has them.
  Strings differing(const Strings& paths);
  // Those of `paths`, relative to the work tree, that a commit on any branch has added since that time.
  Strings committed_since(int64_t seconds, const Strings& paths);
  // Those of `paths` that a move of HEAD should have changed, but couldn't.
  Strings left_behind(const Strings& paths);

  bool failed = false;  // Git could not answer some question.

 private:
  struct Position {
    std::string head;
    std::string branch_tip;
    sys::Stat index{};
  };

  [[nodiscard]] Position position() const;
  [[nodiscard]] std::string old_commit() const;
  Strings ask(Strings arguments, const Strings& paths = {});

  Repository repository_;
  sys::Path work_tree_;
  ConfinedRunner run_;
  Position start_;
  std::time_t began_ = std::time(nullptr);
  sys::Fd packed_refs_;  // As it was: git replaces it by rename.
};

}  // namespace hutch::git
