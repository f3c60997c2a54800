#include "changes/watch/repositories.h"

#include <dirent.h>

#include <algorithm>

#include "git/index.h"
#include "git/layout.h"
#include "hazards/git_files.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::changes {
namespace {

constexpr int most_repository_levels = 32;

ino_t inode_at(const sys::Path& path) { return sys::try_lstat(path).value_or(sys::Stat{}).st_ino; }

}  // namespace

bool is_trusted_repository(const ipc::WatchRun& run, const std::string& path) {
  const sys::HostFiles files;
  const auto was_writable = [&](const sys::Path& at) {
    return std::ranges::any_of(run.writable, [&](const sys::Path& place) { return at.is_within(place); }) ||
           plan::was_writable(run.state_directory, at);
  };
  // Git tries each of these.
  return files.exists(path) &&
         std::ranges::none_of(Strings{"/hooks", "/.git/hooks", ".git/hooks", ".git/.git/hooks"}, [&](const auto& end) {
           const sys::Resolved place = files.resolve(path + end);
           return was_writable(place.path) || std::ranges::any_of(place.links, was_writable, &sys::Link::path);
         });
}

bool Repositories::is_exempt(const sys::Path& path) const {
  // A lifted folder for work, such as .claude/worktrees, doesn't lift the repositories that are made in it.
  const auto lifts_git = [&](const std::string& pattern) {
    return pattern.find(".git") != std::string::npos && sys::is_within_any_glob(path, {pattern});
  };
  // A protected file goes with its worktree, and may have come again.
  const bool may_be_remade = (has_ended || is_noting_) && std::ranges::count(run_.removable, path.parent()) > 0;
  return (!view_.is_open(path) && !may_be_remade) || std::ranges::any_of(run_.coverage.unguarded, lifts_git);
}

bool Repositories::is_new(const sys::Path& file) {
  const auto status = sys::try_lstat(file);
  if (!status || (S_ISREG(status->st_mode) && status->st_size == 0)) return false;
  const Version version{status->st_ino, sys::nanoseconds(status->st_ctim)};
  if (is_noting_ && is_old(*status)) checked_.insert(version);
  return !is_noting_ && !checked_.contains(version) && !is_exempt(file);
}

void Repositories::note_old_ones() {
  is_noting_ = true;
  disarm_all(search_.repositories);
  is_noting_ = false;
}

void Repositories::disarm_all(std::set<sys::Path>& places) {
  seen_.clear();

  places.insert(run_.repositories.begin(), run_.repositories.end());
  // Gitlinks add more.
  for (size_t count = 0; count != places.size();) {
    count = places.size();
    news_.clear();
    for (const auto& place : std::set(places)) {
      if (!gitlinks_.contains(place.parent()) && !sys::try_lstat(place)) continue;
      try {
        disarm(place, places);
      } catch (const sys::Error& error) {
        news_[place] = sys::format("{:.300} could not be checked ({:.300}); review it before you run git", place.text(),
                                   error.what());
      }
    }
  }
}

void Repositories::disarm(const sys::Path& place, std::set<sys::Path>& places) {
  const sys::HostFiles files;
  const sys::Resolved entry = files.resolve(place);
  const auto named = entry.is_file() ? git::follow_pointer(files, place.parent()) : std::nullopt;
  const sys::Path directory = named ? named->directory : entry.path;
  // A pointer can be rewritten, and a gitlink's repository can come later.
  if (!entry.is_directory() && !has_ended && place.parent().text() != run_.coverage.project)
    search_.watch_closely(place.parent());
  if (!files.resolve(directory).is_directory()) return;
  if (is_noting_) old_places_.insert(inode_at(place));
  disarm_directory(directory, 0);
  // A worktree or submodule that is as git makes them is worth no word.
  const auto belongs_to = [&](const sys::Path& known) {
    return directory.is_within(known / "modules") || directory.is_within(known / "worktrees");
  };
  if (!old_places_.contains(inode_at(place)) && !is_exempt(place) &&
      std::ranges::none_of(run_.repositories, belongs_to)) {
    const bool is_gitlink = gitlinks_.contains(place.parent());
    const sys::Path named = is_gitlink ? place.parent() : place;
    news_[named] = sys::format("{} is a new {}; hutch has left in it only what runs no code", named,
                               is_gitlink ? "gitlink" : "repository");
  }

  const auto index = place.name() == ".git" ? sys::try_lstat(directory / "index") : std::nullopt;
  if (!index || (is_noting_ && !is_old(*index)) || checked_.contains({index->st_ino, sys::nanoseconds(index->st_ctim)}))
    return;
  for (const auto& path : git::gitlinks_in_index(files, directory / "index"))
    places.insert(*gitlinks_.insert(place.parent() / path).first / ".git");
  note_checked(*index);
}

// Within one tick of the file system's clock, a file can change again and keep its time.
void Repositories::note_checked(const sys::Stat& status) {
  if (sys::nanoseconds(status.st_ctim) < sys::now_nanoseconds() - 20'000'000)
    checked_.emplace(status.st_ino, sys::nanoseconds(status.st_ctim));
}

void Repositories::disarm_directory(const sys::Path& directory, int depth) {
  if (!seen_.insert(directory).second) return;
  if (depth > most_repository_levels) throw sys::Error(sys::format("{} is too deeply nested", directory));
  if (!has_ended) search_.watch_closely(directory);
  if (std::ranges::count(run_.repositories, directory) == 0) {
    for (const char* name : {"config", "config.worktree"}) disarm_config(directory / name);
    disarm_hooks(directory / "hooks");
    disarm_directory(git::common_directory_of(sys::HostFiles(), directory), depth + 1);
  }
  if (has_ended) disarm_rebase(directory);
  for (const char* name : {"modules", "worktrees"}) disarm_below(directory / name, depth + 1);
}

// A submodule's name may have slashes.
void Repositories::disarm_below(const sys::Path& folder, int depth) {
  if (depth > most_repository_levels) throw sys::Error(sys::format("{} is too deeply nested", folder));
  if (!has_ended) search_.watch_closely(folder);
  for (const auto& entry : sys::list_directory(folder)) {
    const sys::Path below = folder / entry.name;
    if (sys::try_lstat(below / "HEAD")) {
      disarm_directory(sys::HostFiles().resolve(below).path, depth);
    } else if (entry.type == DT_DIR) {
      disarm_below(below, depth + 1);
    }
  }
}

void Repositories::disarm_config(const sys::Path& file) {
  const auto status = sys::try_lstat(file);
  if (!status || (!is_new(file) && !is_noting_)) return;
  const auto text = sys::try_read_file(file, plan::GitConfig::max_bytes);
  std::vector<git::Config::Item> items = git::parse_config(text.value_or(""));
  git::Values& old = old_settings_[{inode_at(file.parent()), file.name()}];
  const git::Values now = git::values_of(items);
  if (is_noting_) {
    if (is_old(*status)) old = now;
    return;
  }
  Strings live = git::find_live_keys(now, [&](const std::string& path) {
    return sys::Path(path).text() == run_.coverage.project ||
           std::ranges::count(run_.repositories, sys::Path(path)) > 0 || is_trusted_repository(run_, path);
  });
  // With another work tree, a checkout would write anywhere.
  for (const auto& item : items) {
    const sys::HostFiles files;
    if (item.key != "core.worktree") continue;
    const auto back = git::follow_pointer(files, files.resolve(sys::join_path(file.parent(), item.value)).path);
    if (!back || back->directory != file.parent()) live.push_back(item.key);
  }
  std::erase_if(live, [&](const std::string& key) { return old.contains(key) && old[key] == now.at(key); });
  // A link could lead to a file that changes later.
  const bool is_plain = text && text->find('\0') == std::string::npos && S_ISREG(status->st_mode);
  if (live.empty() && is_plain) {
    note_checked(*status);
    return;
  }
  std::erase_if(items,
                [&](const auto& item) { return sys::contains(live, item.key) || !sys::is_plain_text(item.key); });
  for (const auto& key : std::set(live.begin(), live.end())) {
    for (const auto& value : old[key]) items.push_back({.key = key, .value = value});
  }
  const std::string keys = live.empty() ? "is no plain file" : sys::format("sets {:.300}", sys::join(live, ", "));
  const std::string what = sys::format("the new git config {} {}, which could run code", file, keys);
  is_plain ? catcher_.hold(file, what, git::config_text(items))
           : catcher_.set_aside(file, what, git::config_text(items));
}

void Repositories::disarm_hooks(const sys::Path& hooks) {
  if (S_ISLNK(sys::try_lstat(hooks).value_or(sys::Stat{}).st_mode)) {
    if (is_new(hooks)) catcher_.hold(hooks, sys::format("{} is a new link to git hooks", hooks));
    return;
  }
  if (!has_ended) search_.watch_closely(hooks);
  for (const auto& hook : sys::list_directory(hooks)) {
    const sys::Path path = hooks / hook.name;
    if (!hook.name.ends_with(".sample") && is_new(path)) catcher_.hold(path, sys::format("{} is a new git hook", path));
  }
}

// `git rebase --continue` and its kin obey what an unfinished one has noted.
void Repositories::disarm_rebase(const sys::Path& directory) {
  const auto check = [&](std::string_view name, auto runs_code) {
    const sys::Path file = directory / name;
    const auto status = sys::try_lstat(file);
    if (!status || is_exempt(file) ||
        (S_ISREG(status->st_mode) && sys::nanoseconds(status->st_ctim) < run_.began &&
         sys::nanoseconds(sys::try_lstat(file.parent()).value_or(*status).st_ctim) < run_.began))
      return;
    const auto text = sys::try_read_file(file, 16 * sys::mebibyte);
    if (!text || std::ranges::any_of(sys::split(*text, '\n'), runs_code))
      catcher_.set_aside(file, sys::format("{} would run a program when git continues", file));
  };
  for (const auto& file : hazards::sequence_files()) check(file.name, file.runs_code);
}

}  // namespace hutch::changes
