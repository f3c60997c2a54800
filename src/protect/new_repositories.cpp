#include "protect/new_repositories.h"

#include <dirent.h>

#include <algorithm>

#include "git/layout.h"
#include "hazards/git_files.h"
#include "plan/state_paths.h"
#include "sys/error.h"

namespace hutch::protect {
namespace {

constexpr int most_repository_levels = 32;

// Git needs only the right to search a folder, so one that can't be listed can still hide a hook.
std::vector<sys::DirectoryEntry> list_unlocked(const sys::Path& folder) {
  const auto status = sys::try_lstat(folder);
  if (!status) return {};
  if (S_ISDIR(status->st_mode) && (status->st_mode & S_IRUSR) == 0) ::chmod(folder.c_str(), status->st_mode | S_IRUSR);
  return sys::list_directory(folder);
}

}  // namespace

bool is_trusted_repository(const plan::Plan& plan, const std::string& path) {
  const sys::HostFiles files;
  const auto was_writable = [&](sys::Path at) {
    for (; !at.is_root(); at = at.parent()) {
      if (std::ranges::count(plan.writable, at) > 0 ||
          files.exists(plan::writable_records(plan.state_directory) / plan::encode_as_path(at)))
        return true;
    }
    return false;
  };
  // Git tries each of these.
  return files.exists(path) &&
         std::ranges::none_of(Strings{"/hooks", "/.git/hooks", ".git/hooks", ".git/.git/hooks"}, [&](const auto& end) {
           const sys::Resolved place = files.resolve(path + end);
           return was_writable(place.path) || std::ranges::any_of(place.links, was_writable, &sys::Link::path);
         });
}

bool NewRepositories::belongs_to_known(const sys::Path& directory) const {
  return std::ranges::any_of(plan_.git_repositories, [&](const sys::Path& known) {
    return directory.is_within(known / "modules") || directory.is_within(known / "worktrees");
  });
}

sys::Path NewRepositories::disarm(const sys::Path& path) {
  const sys::HostFiles files;
  const sys::Resolved entry = files.resolve(path);
  const auto named = entry.is_file() ? git::follow_pointer(files, path.parent()) : std::nullopt;
  const sys::Path directory = named ? named->directory : entry.path;
  if (files.resolve(directory).is_directory()) disarm_directory(directory, 0);
  return directory;
}

void NewRepositories::disarm_directory(const sys::Path& directory, int depth) {
  if (!seen_.insert(directory).second) return;
  if (depth > most_repository_levels) throw sys::Error(sys::format("{} is too deeply nested", directory));
  if (std::ranges::count(plan_.git_repositories, directory) == 0) {
    for (const char* name : {"config", "config.worktree"}) disarm_config(directory / name);
    disarm_hooks(directory / "hooks");
    disarm_directory(git::common_directory_of(sys::HostFiles(), directory), depth + 1);
  }
  disarm_rebase(directory);
  for (const char* name : {"modules", "worktrees"}) disarm_below(directory / name, depth + 1);
}

// A submodule's name may have slashes.
void NewRepositories::disarm_below(const sys::Path& folder, int depth) {
  if (depth > most_repository_levels) throw sys::Error(sys::format("{} is too deeply nested", folder));
  for (const auto& entry : list_unlocked(folder)) {
    const sys::Path below = folder / entry.name;
    if (sys::try_lstat(below / "HEAD")) {
      disarm_directory(sys::HostFiles().resolve(below).path, depth);
    } else if (entry.type == DT_DIR) {
      disarm_below(below, depth + 1);
    }
  }
}

void NewRepositories::disarm_config(const sys::Path& file) {
  if (!sys::try_lstat(file) || is_exempt_(file)) return;
  const auto text = sys::try_read_file(file, plan::GitConfig::max_bytes);
  std::vector<git::Config::Item> items = git::parse_config(text.value_or(""));
  Strings live = git::find_live_keys(git::values_of(items), [&](const std::string& path) {
    return sys::Path(path) == plan_.project || sys::Path(path) == plan_.git_common_directory ||
           is_trusted_repository(plan_, path);
  });
  // With another work tree, a checkout would write anywhere.
  for (const auto& item : items) {
    const sys::HostFiles files;
    if (item.key != "core.worktree") continue;
    const auto back = git::follow_pointer(files, files.resolve(sys::join_path(file.parent(), item.value)).path);
    if (!back || back->directory != file.parent()) live.push_back(item.key);
  }
  // A link could lead to a file that changes later.
  const bool is_plain =
      text && text->find('\0') == std::string::npos && S_ISREG(sys::try_lstat(file).value_or(sys::Stat{}).st_mode);
  if (live.empty() && is_plain) return;
  std::erase_if(items,
                [&](const auto& item) { return sys::contains(live, item.key) || !sys::is_plain_text(item.key); });
  const std::string keys = live.empty() ? "is no plain file" : sys::format("sets {:.300}", sys::join(live, ", "));
  set_aside_(file, sys::format("the new git config {} {}, which could run code", file, keys), git::config_text(items));
}

void NewRepositories::disarm_hooks(const sys::Path& hooks) {
  const auto status = sys::try_lstat(hooks);
  if (!status || is_exempt_(hooks)) return;
  if (S_ISLNK(status->st_mode)) {
    set_aside_(hooks, sys::format("{} is a new link to git hooks", hooks), std::nullopt);
    return;
  }
  for (const auto& hook : list_unlocked(hooks)) {
    const sys::Path path = hooks / hook.name;
    if (!hook.name.ends_with(".sample")) set_aside_(path, sys::format("{} is a new git hook", path), std::nullopt);
  }
}

// `git rebase --continue` and its kin obey what an unfinished one has noted.
void NewRepositories::disarm_rebase(const sys::Path& directory) {
  const auto check = [&](std::string_view name, auto runs_code) {
    const sys::Path file = directory / name;
    const auto status = sys::try_lstat(file);
    if (!status || is_exempt_(file) ||
        (S_ISREG(status->st_mode) && sys::nanoseconds(status->st_ctim) < began_ &&
         sys::nanoseconds(sys::try_lstat(file.parent()).value_or(*status).st_ctim) < began_))
      return;
    const auto text = sys::try_read_file(file, 16 * sys::mebibyte);
    if (!text || std::ranges::any_of(sys::split(*text, '\n'), runs_code))
      set_aside_(file, sys::format("{} would run a program when git continues", file), std::nullopt);
  };
  for (const auto& file : hazards::sequence_files()) check(file.name, file.runs_code);
}

}  // namespace hutch::protect
