#pragma once

#include <map>

#include "git/review.h"
#include "protect/held_draft.h"
#include "protect/nested_repositories.h"
#include "protect/new_repositories.h"

namespace hutch::protect {

// Compares the protected paths before and after a run, for what mounts can't prevent.
class Guard {
 public:
  Guard(const plan::Plan& plan, git::ConfinedRunner run_git, HeldDraft& held, plan::Report& report);

  [[nodiscard]] Strings existing() const;

  // For those of a live grant, before it is mounted.
  void extend(const std::vector<plan::Guard>& guards);
  // Call it after teardown, when nothing can race with it.
  void review();
  // Moves a path to the draft or the quarantine, and says so after `what`. A file with `rest` then takes its place.
  void set_aside(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest, bool in_draft);

 private:
  struct Found {
    sys::Stat status;
    plan::Guard::Remedy remedy;
    bool is_deep;  // Found by a walk that skips ignored folders.
  };
  using Snapshot = std::map<std::string, Found>;

  [[nodiscard]] Snapshot look(const std::vector<plan::Guard>& guards, Strings& problems) const;
  [[nodiscard]] bool is_in_work_tree(const std::string& path) const;
  [[nodiscard]] bool is_lifted(const std::string& path) const;
  [[nodiscard]] bool is_exempt(const sys::Path& path) const;
  [[nodiscard]] const plan::MountStep& holder_of(const sys::Path& path) const;
  void note(const std::string& path, std::string warning);
  void review_existing();
  void review_appeared(const Snapshot& after);
  void hold_appeared(const sys::Path& path);
  void quarantine_untracked(const std::string& path, const Strings& tracked);
  void review_new_repository(const sys::Path& path, const std::string& named, std::string_view what);
  void review_repository();
  void review_other_repositories();
  void review_masked();
  void review_held();

  const plan::Plan& plan_;
  HeldDraft& held_;
  plan::Report& report_;
  Snapshot before_;
  std::vector<sys::Fd> held_folders_;  // Open, so that a new one can't get the same number.
  sys::Paths remade_;                  // Protected files that went with their worktree, and have come again.
  sys::Paths new_places_;              // Where a repository has appeared that git would obey at the project's top.
  int64_t began_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  git::Review git_;
  NestedRepositories nested_;
  NewRepositories repositories_;
  std::string quarantine_;
};

// What a guard's pattern matches in a project now.
sys::Paths find_guarded(const std::string& pattern, const sys::Path& project);

}  // namespace hutch::protect
