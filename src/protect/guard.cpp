#include "protect/guard.h"

#include <algorithm>

#include "git/ignore.h"
#include "plan/names.h"
#include "protect/quarantine.h"
#include "sys/error.h"
#include "sys/glob.h"
#include "sys/path.h"

namespace hutch::protect {
namespace {

void note_change(plan::Report& report, const std::string& path, std::string warning) {
  report.protected_changed.push_back(path);
  report.warnings.push_back(std::move(warning));
}

}  // namespace

sys::Paths find_guarded(const std::string& pattern, const sys::Path& project) {
  const sys::HostFiles files;
  return sys::expand_glob(files, pattern, git::IgnoredDirectories(files, project));
}

Guard::Guard(const plan::Plan& plan, git::ConfinedRunner run_git)
    : plan_(plan),
      git_({plan.git_directory, plan.git_common_directory}, plan.project, std::move(run_git)),
      nested_(plan.project) {
  Strings problems;
  before_ = look(problems);
  if (!problems.empty()) throw sys::Error(problems.front() + "; give its directory back its permissions");
}

Guard::Snapshot Guard::look(Strings& problems) const {
  Snapshot snapshot;
  for (const auto& guard : plan_.guards) {
    try {
      for (const auto& path : find_guarded(guard.pattern, plan_.project)) {
        const bool is_output = path == plan_.report_file || path == plan_.network.log;
        const bool drafted = plan_.project_mode == plan::ProjectMode::draft && sys::is_within(path, plan_.project);
        const auto status = is_output || drafted || is_lifted(path) ? std::nullopt : sys::try_lstat(path);
        if (status) snapshot.try_emplace(path, Found{*status, guard.quarantine, sys::has_deep_glob(guard.pattern)});
      }
    } catch (const sys::Error& error) {
      problems.emplace_back(error.what());
    }
  }
  return snapshot;
}

bool Guard::is_lifted(const std::string& path) const { return sys::is_within_any_glob(path, plan_.unguarded); }

Strings Guard::existing() const {
  Strings paths;
  for (const auto& [path, found] : before_) paths.push_back(path);
  return paths;
}

bool Guard::is_in_work_tree(const std::string& path) const {
  return sys::is_within(path, plan_.project) && !sys::is_within(path, plan_.project / ".git");
}

void Guard::review(plan::Report& report) {
  Strings problems;
  const Snapshot after = look(problems);
  if (!problems.empty()) report.warnings.push_back(problems.front() + ", so not every protected path could be checked");
  for (const auto& [path, old] : before_) {
    const auto now = sys::try_lstat(path);
    if (now && sys::is_same_version(*now, old.status)) continue;
    note_change(
        report, path,
        sys::format("the protected path {} changed during the run; unless you did that on the host, review it", path));
  }
  Strings in_work_tree;
  for (const auto& [path, found] : after) {
    // An old file comes into view when its folder is no longer ignored.
    if (before_.contains(path) || (found.is_deep && sys::nanoseconds(found.status.st_ctim) < began_)) continue;
    if (!found.quarantine) {
      note_change(report, path,
                  path + " is part of a new repository, and can make git run code; review it before you run git there");
    } else if (is_in_work_tree(path)) {
      in_work_tree.push_back(path);
    } else {
      quarantine_untracked(path, {}, report);  // First, because these change what git would answer.
    }
  }
  const Strings tracked = git_.tracked_within(in_work_tree);
  for (const auto& path : in_work_tree) quarantine_untracked(path, tracked, report);
  if (git_.has_changed()) review_repository(report);
  if (!plan_.commit_notices.empty() && git_.has_moved())
    std::ranges::copy(plan_.commit_notices, std::back_inserter(report.warnings));
  if (plan_.protects_git && plan_.project_mode == plan::ProjectMode::rw) review_nested_repositories(report);
}

void Guard::review_nested_repositories(plan::Report& report) const try {
  for (const auto& path : nested_.find_changed()) {
    const auto covers = [&](const std::string& known) {
      return sys::is_within(known, path) || known == sys::parent_path(path);
    };
    if (is_lifted(path) || std::ranges::any_of(report.protected_changed, covers)) continue;
    note_change(report, path,
                path +
                    " is a nested repository with a new config or hooks, which can make git run code; review them "
                    "before you run git there");
  }
} catch (const sys::Error& error) {
  report.warnings.push_back(sys::format("{}, so the search for nested repositories ended early", error.what()));
}

void Guard::quarantine_untracked(const std::string& path, const Strings& tracked, plan::Report& report) {
  const std::string appeared = sys::format("the protected path {} appeared during the run", path);
  if (sys::contains(tracked, path)) {
    note_change(report, path, appeared + "; git tracks it, so it was left in place: review it");
    return;
  }
  try {
    if (std::ranges::any_of(tracked, [&](const auto& file) { return sys::is_within(file, path); })) {
      for (const auto& entry : sys::list_directory(path))
        quarantine_untracked(sys::join_path(path, entry.name), tracked, report);
      return;
    }
    if (quarantine_.empty()) quarantine_ = plan_.state_directory / "v1/quarantine" / plan::generate_name(plan_.project);
    const std::string destination = move_to_quarantine(path, quarantine_);
    note_change(report, path,
                sys::format("{} and was moved to quarantine; to restore it: mv {}", appeared,
                            sys::shell_words({destination, path})));
  } catch (const sys::Error& error) {
    note_change(report, path, sys::format("{} and is still there ({}); review it", appeared, error.what()));
  }
}

void Guard::review_repository(plan::Report& report) {
  for (const auto& path : git_.new_gitlinks()) {
    note_change(report, path,
                path +
                    " is a new gitlink, and git on the host obeys that repository's config and hooks; review them "
                    "before you run git");
  }
  Strings files = existing();
  std::erase_if(files, [&](const auto& path) { return !is_in_work_tree(path) || sys::base_name(path) == ".git"; });
  for (const auto& path : git_.left_behind(files)) {
    report.warnings.push_back(
        sys::format("HEAD moved, but the protected file {} kept its old content; review the change, then run: git "
                    "checkout HEAD -- {}",
                    path, sys::shell_word(path)));
  }
  if (git_.failed) {
    report.warnings.emplace_back(
        "git could not read the repository after the run, so new gitlinks went unchecked; review it before you run "
        "git");
  }
}

}  // namespace hutch::protect
