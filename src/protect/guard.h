#pragma once

#include <map>

#include "git/review.h"
#include "plan/plan.h"
#include "protect/nested_repositories.h"

namespace hutch::protect {

// Compares the protected paths before and after a run, for what mounts can't prevent.
class Guard {
 public:
  Guard(const plan::Plan& plan, git::ConfinedRunner run_git);

  [[nodiscard]] Strings existing() const;

  // Call it after teardown, when nothing can race with it.
  void review(plan::Report& report);

 private:
  struct Found {
    sys::Stat status;
    bool quarantine;
    bool is_deep;  // Found by a walk that skips ignored folders.
  };
  using Snapshot = std::map<std::string, Found>;

  [[nodiscard]] Snapshot look(Strings& problems) const;
  [[nodiscard]] bool is_in_work_tree(const std::string& path) const;
  void quarantine_untracked(const std::string& path, const Strings& tracked, plan::Report& report);
  void review_repository(plan::Report& report);
  void review_nested_repositories(plan::Report& report) const;
  [[nodiscard]] bool is_lifted(const std::string& path) const;

  const plan::Plan& plan_;
  Snapshot before_;
  int64_t began_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  git::Review git_;
  NestedRepositories nested_;
  std::string quarantine_;
};

// What a guard's pattern matches in a project now.
sys::Paths find_guarded(const std::string& pattern, const sys::Path& project);

}  // namespace hutch::protect
