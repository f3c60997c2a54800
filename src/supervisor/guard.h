#pragma once

#include <map>

#include "supervisor/git_review.h"
#include "supervisor/nested_repositories.h"

namespace hutch::supervisor {

// Compares the protected paths before and after a run, for what mounts can't prevent.
class Guard {
 public:
  explicit Guard(const protocol::Plan& plan);

  [[nodiscard]] Strings existing() const;

  // Call it after teardown, when nothing can race with it.
  void review(protocol::Report& report);

 private:
  struct Found {
    sys::Stat status;
    bool quarantine;
  };
  using Snapshot = std::map<std::string, Found>;

  [[nodiscard]] Snapshot look(Strings& problems) const;
  [[nodiscard]] bool is_in_work_tree(const std::string& path) const;
  void quarantine_untracked(const std::string& path, const Strings& tracked, protocol::Report& report);
  void review_repository(protocol::Report& report);
  void review_nested_repositories(protocol::Report& report) const;
  [[nodiscard]] bool is_lifted(const std::string& path) const;

  const protocol::Plan& plan_;
  Snapshot before_;
  GitReview git_;
  NestedRepositories nested_;
  std::string quarantine_;
};

}  // namespace hutch::supervisor
