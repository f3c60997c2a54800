#include "protect/guard.h"

#include <algorithm>

#include "git/ignore.h"
#include "plan/names.h"
#include "protect/quarantine.h"
#include "sys/error.h"
#include "sys/glob.h"
#include "sys/path.h"

namespace hutch::protect {

using Remedy = plan::Guard::Remedy;

sys::Paths find_guarded(const std::string& pattern, const sys::Path& project) {
  const sys::HostFiles files;
  return sys::expand_glob(files, pattern, git::IgnoredDirectories(files, project));
}

Guard::Guard(const plan::Plan& plan, git::ConfinedRunner run_git, HeldDraft& held, plan::Report& report)
    : plan_(plan),
      held_(held),
      report_(report),
      git_({plan.git_directory, plan.git_common_directory}, plan.project, std::move(run_git)),
      nested_(plan.project),
      repositories_(
          plan, [this](const sys::Path& path) { return is_exempt(path); },
          [this](const auto& path, const auto& what, const auto& rest) { set_aside(path, what, rest, true); }) {
  for (const auto& step : plan.view.steps) {
    if (step.purpose == plan::Purpose::hold && S_ISDIR(step.mode))
      held_folders_.push_back(sys::try_open_exact(step.target, O_PATH));
  }
  Strings problems;
  before_ = look(plan.guards, problems);
  if (!problems.empty()) throw sys::Error(problems.front() + "; give its directory back its permissions");
}

void Guard::extend(const std::vector<plan::Guard>& guards) {
  Strings problems;
  Snapshot more = look(guards, problems);
  if (!problems.empty()) throw sys::Error(problems.front() + "; give its directory back its permissions");
  before_.merge(more);
}

Guard::Snapshot Guard::look(const std::vector<plan::Guard>& guards, Strings& problems) const {
  Snapshot snapshot;
  for (const auto& guard : guards) {
    try {
      for (const auto& path : find_guarded(guard.pattern, plan_.project)) {
        const bool is_output = path == plan_.report_file || path == plan_.learn_file || path == plan_.network.log;
        const bool drafted =
            plan_.project_mode == plan::ProjectMode::draft &&
            (sys::is_within(path, plan_.project) ||
             (!plan_.outside_git_directory.empty() && sys::is_within(path, plan_.outside_git_directory)));
        const auto status = is_output || drafted || is_lifted(path) ? std::nullopt : sys::try_lstat(path);
        if (status) snapshot.try_emplace(path, Found{*status, guard.remedy, sys::has_deep_glob(guard.pattern)});
      }
    } catch (const sys::Error& error) {
      problems.emplace_back(error.what());
    }
  }
  return snapshot;
}

bool Guard::is_lifted(const std::string& path) const { return sys::is_within_any_glob(path, plan_.unguarded); }

const plan::MountStep& Guard::holder_of(const sys::Path& path) const {
  const plan::MountStep* holder = &plan_.view.steps.front();
  for (const auto& step : plan_.view.steps) {
    if (path.is_within(step.target) && step.purpose != plan::Purpose::pin) holder = &step;
  }
  return *holder;
}

bool Guard::is_exempt(const sys::Path& path) const {
  const plan::MountStep& holder = holder_of(path);
  const bool was_writable =
      holder.kind == plan::MountStep::Kind::bind && holder.source == holder.target && !holder.read_only;
  // A lifted folder for work, such as .claude/worktrees, doesn't lift the repositories that are made in it.
  const auto lifts_git = [&](const std::string& pattern) {
    return pattern.find(".git") != std::string::npos && sys::is_within_any_glob(path, {pattern});
  };
  return (!was_writable && std::ranges::count(remade_, path) == 0) || std::ranges::any_of(plan_.unguarded, lifts_git);
}

Strings Guard::existing() const {
  Strings paths;
  for (const auto& [path, found] : before_) paths.push_back(path);
  return paths;
}

bool Guard::is_in_work_tree(const std::string& path) const {
  return sys::is_within(path, plan_.project) && !sys::is_within(path, plan_.project / ".git");
}

void Guard::note(const std::string& path, std::string warning) {
  if (!sys::contains(report_.protected_changed, path)) report_.protected_changed.push_back(path);
  if (!warning.empty()) report_.warnings.push_back(std::move(warning));
}

void Guard::review() {
  Strings problems;
  const Snapshot after = look(plan_.guards, problems);
  if (!problems.empty())
    report_.warnings.push_back(problems.front() + ", so not every protected path could be checked");
  review_existing();
  review_appeared(after);
  try {
    if (git_.has_changed()) review_repository();
    if (plan_.protects_git && plan_.project_mode == plan::ProjectMode::rw) review_other_repositories();
  } catch (const sys::Error& error) {
    report_.warnings.push_back(sys::format(
        "{}, so the search for new repositories ended early; review them before you run git", error.what()));
  }
  if (!plan_.commit_notices.empty() && git_.has_moved())
    std::ranges::copy(plan_.commit_notices, std::back_inserter(report_.warnings));
  review_held();
}

void Guard::review_existing() {
  for (const auto& [path, old] : before_) {
    const auto now = sys::try_lstat(path);
    if ((now && sys::is_same_version(*now, old.status)) || sys::contains(report_.protected_changed, path)) continue;
    // Only the host can write in a held folder.
    if (now && S_ISDIR(now->st_mode) && now->st_ino == old.status.st_ino &&
        holder_of(sys::Path(path)).purpose == plan::Purpose::hold)
      continue;
    if (std::ranges::count(plan_.git_help.removable, sys::Path(path).parent(), &plan::GitHelp::Removable::directory) >
        0) {
      if (now) remade_.emplace_back(path);
      continue;
    }
    note(path,
         sys::format("the protected path {} changed during the run; unless you did that on the host, review it", path));
  }
}

void Guard::review_appeared(const Snapshot& after) {
  Strings in_work_tree;
  for (const auto& [path, found] : after) {
    // An old file comes into view when its folder is no longer ignored.
    if (before_.contains(path) || (found.is_deep && sys::nanoseconds(found.status.st_ctim) < began_)) continue;
    if (found.remedy == Remedy::review_repository) {
      new_places_.emplace_back(path);
    } else if (found.remedy == Remedy::hold && held_.can_take(sys::Path(path))) {
      hold_appeared(sys::Path(path));
    } else if (sys::base_name(path) == "config.worktree") {
      repositories_.disarm_config(sys::Path(path));  // A sparse checkout makes one.
    } else if (is_in_work_tree(path)) {
      in_work_tree.push_back(path);
    } else {
      quarantine_untracked(path, {});  // First, because these change what git would answer.
    }
  }
  const Strings tracked = git_.tracked_within(in_work_tree);
  for (const auto& path : in_work_tree) quarantine_untracked(path, tracked);
}

void Guard::hold_appeared(const sys::Path& path) {
  const auto status = sys::try_lstat(path);
  if (!status || (is_lifted(path) && !S_ISLNK(status->st_mode))) return;
  const auto leads_to_lifted = [&](const std::string& pattern) {
    return sys::is_within(pattern, sys::escape_glob(path)) && sys::try_lstat(pattern);
  };
  // One that can't be listed goes whole.
  const bool goes_in = S_ISDIR(status->st_mode) && ::access(path.c_str(), R_OK | X_OK) == 0;
  if (goes_in && sys::list_directory(path).empty()) return;
  if (goes_in && std::ranges::any_of(plan_.unguarded, leads_to_lifted)) {
    for (const auto& entry : sys::list_directory(path)) hold_appeared(path / entry.name);
  } else {
    set_aside(path, sys::format("the protected path {} appeared during the run", path), std::nullopt, true);
  }
}

void Guard::quarantine_untracked(const std::string& path, const Strings& tracked) {
  const std::string appeared = sys::format("the protected path {} appeared during the run", path);
  if (sys::contains(tracked, path)) {
    note(path, appeared + "; git tracks it, so it was left in place: review it");
    return;
  }
  const auto is_inside = [&](const auto& file) { return sys::is_within(file, path); };
  const auto entries =
      std::ranges::any_of(tracked, is_inside) ? sys::try_list_directory(path) : std::vector<sys::DirectoryEntry>{};
  for (const auto& entry : entries) quarantine_untracked(sys::join_path(path, entry.name), tracked);
  if (entries.empty()) set_aside(sys::Path(path), appeared, std::nullopt, false);
}

void Guard::set_aside(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest,
                      bool in_draft) {
  bool has_moved = false;
  const auto refill = [&] {
    has_moved = true;
    if (rest) sys::write_all(sys::open_exact(path, O_WRONLY | O_CREAT | O_EXCL, 0666).get(), *rest);
  };
  const std::string_view what_was = rest ? "; the rest stays, and the whole file was" : " and was";
  try {
    if (in_draft && held_.can_take(path)) held_.take(path, refill);
  } catch (const sys::Error& error) {
    if (has_moved) report_.warnings.emplace_back(error.what());  // Or else the quarantine may do.
  }
  if (has_moved) {
    note(path, sys::format("{}{} moved to a draft; if you made it, or once you have read `hutch diff {}`: {}", what,
                           what_was, sys::shell_word(held_.name()), held_.landing({path})));
    return;
  }
  try {
    if (quarantine_.empty()) quarantine_ = plan_.state_directory / "v1/quarantine" / plan::generate_name(plan_.project);
    const std::string destination = move_to_quarantine(path, quarantine_);
    note(path, sys::format("{}{} moved to quarantine; if you made it, or after a review, to restore it: mv {}", what,
                           what_was, sys::shell_words({destination, path})));
    refill();
  } catch (const sys::Error& error) {
    note(path, sys::format("{} and is still there ({}); review it", what, error.what()));
  }
}

// A worktree or submodule that is as git makes them is worth no word.
void Guard::review_new_repository(const sys::Path& path, const std::string& named, std::string_view what) {
  const auto covers = [&](const std::string& known) { return known == named || known == sys::parent_path(named); };
  const bool was_named = std::ranges::any_of(report_.protected_changed, covers);
  if (!repositories_.belongs_to_known(repositories_.disarm(path)) && !was_named && sys::try_lstat(path)) {
    note(named, report_.warnings.size() < 30
                    ? sys::format("{} is {}; hutch has left in it only what runs no code", named, what)
                    : "");
  }
}

void Guard::review_repository() {
  for (const auto& path : git_.new_gitlinks()) review_new_repository(sys::Path(path) / ".git", path, "a new gitlink");
  Strings files = existing();
  std::erase_if(files, [&](const auto& path) {
    return !is_in_work_tree(path) || sys::base_name(path) == ".git" ||
           holder_of(sys::Path(path)).purpose == plan::Purpose::hold;
  });
  files.insert(files.end(), plan_.git_help.hidden.begin(), plan_.git_help.hidden.end());
  for (const auto& path : git_.left_behind(files)) {
    report_.warnings.push_back(
        sys::format("HEAD moved, but the protected file {} kept its old content; review the change, then run: git "
                    "restore --source HEAD -- {}",
                    path, sys::shell_word(path)));
  }
  review_masked();
  if (git_.failed) {
    report_.warnings.emplace_back(
        "git could not read the repository after the run, so new gitlinks went unchecked; review it before you run "
        "git");
  }
}

// Git overwrites an ignored file without a word.
void Guard::review_masked() {
  Strings masked;
  for (const auto& step : plan_.view.steps) {
    if (step.purpose == plan::Purpose::mask && is_in_work_tree(step.target)) masked.push_back(step.target);
  }
  const Strings added = masked.empty() ? Strings{} : git_.committed_since((began_ / 1'000'000'000) - 1, masked);
  for (const auto& path : std::set(added.begin(), added.end())) {
    report_.warnings.push_back(sys::format(
        "{0} was committed without its secrets, and a checkout or merge of that commit would overwrite yours; copy it "
        "to a safe place, then see: git log --all -- {0}",
        sys::shell_word(path)));
  }
}

void Guard::review_other_repositories() {
  for (const auto& directory : plan_.git_repositories) repositories_.disarm(directory);
  for (const auto& path : remade_) {
    if (path.name() == ".git") review_new_repository(path, path, "a new repository");
  }
  for (const auto& path : new_places_) {
    if (path.name() == ".git" || path.name() == "HEAD") {
      review_new_repository(path.name() == "HEAD" ? path.parent() : path, path, "part of a new repository");
    } else {
      note(path, "");
    }
  }
  for (const auto& found : nested_.find_changed()) {
    const sys::Path path(found);
    const auto covers = [&](const std::string& known) {
      return sys::is_within(known, path) || known == path.parent().text();
    };
    if (is_exempt(path) || std::ranges::any_of(report_.protected_changed, covers)) continue;
    if (nested_.is_new(path)) {
      review_new_repository(path, path, "a new nested repository");
    } else {
      note(path, found +
                     " is a nested repository with a new config or hooks, which can make git run code; review them "
                     "before you run git there");
    }
  }
}

void Guard::review_held() {
  constexpr size_t most_named = 6;
  const sys::Paths paths = held_.saved();
  if (paths.empty()) return;
  sys::Paths tops;
  for (const auto& path : paths) {
    if (report_.protected_changed.size() < 1000) note(path, "");
    if (std::ranges::count(tops, holder_of(path).target) == 0) tops.push_back(holder_of(path).target);
  }
  report_.warnings.push_back(sys::format(
      "{} changed inside, and {} for review: hutch diff {}; to land {}: {}",
      sys::counted(paths.size(), "protected file"), paths.size() == 1 ? "waits" : "wait", sys::shell_word(held_.name()),
      paths.size() == 1 ? "it" : "them", held_.landing(paths.size() > most_named ? tops : paths)));
  Strings in_work_tree(tops.begin(), tops.end());
  std::erase_if(in_work_tree, [&](const auto& path) { return !is_in_work_tree(path); });
  if (git_.has_changed() && !git_.differing(in_work_tree).empty()) {
    report_.warnings.emplace_back(
        "until then, git on the host shows the old versions as changes, and `git commit -a` there would commit them");
  }
}

}  // namespace hutch::protect
