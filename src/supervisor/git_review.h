#pragma once

#include "supervisor/probe.h"
#include "sys/files.h"

namespace hutch::supervisor {

// Questions about what a run did to the repository. Git answers them from inside a read-only
// sandbox with no network, because whatever the command left there may make git run code.
class GitReview {
 public:
  // Notes where HEAD and the index are, at the cost of a few small reads.
  explicit GitReview(const protocol::Plan& plan);

  [[nodiscard]] bool has_changed() const;

  // Paths are absolute, here and below.
  Strings tracked_within(const Strings& paths);
  Strings new_gitlinks();

  // Those of `paths` that a move of HEAD should have changed, but couldn't.
  Strings left_behind(const Strings& paths);

  bool failed = false;

 private:
  struct Position {
    std::string head;
    std::string branch_tip;
    sys::Stat index{};
  };

  [[nodiscard]] Position position() const;
  [[nodiscard]] std::string old_commit() const;
  Strings ask(Strings arguments, const Strings& paths = {});

  const protocol::Plan& plan_;
  Position start_;
  sys::Fd packed_refs_;  // As it was: git replaces it by rename.
  std::optional<ProbeSandbox> sandbox_;
};

}  // namespace hutch::supervisor
