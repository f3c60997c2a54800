#include "supervisor/grants/worktrees.h"

#include "git/layout.h"
#include "plan/state_paths.h"

// A command or an archive can write any content, but no process can set when a file was made or last changed.
namespace hutch::supervisor {
namespace {

// Where the file system keeps no such time, its last change. 0 if it is not there.
int64_t made_at(const sys::Path& path) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &status) != 0) return 0;
  const statx_timestamp& time = (status.stx_mask & STATX_BTIME) != 0 ? status.stx_btime : status.stx_ctime;
  return sys::nanoseconds({.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec});
}

bool follows_at_once(int64_t first, int64_t second) {
  constexpr int64_t one_second = 1'000'000'000;
  return first <= second && second - first <= one_second;
}

bool could_be_commands(const sys::Path& project, int64_t changed, const sys::Path& repository, const sys::Path& state) {
  // A command that could write all of the repository gains nothing by a worktree within it.
  for (sys::Path folder = project; !(project.is_within(repository) && folder == repository); folder = folder.parent()) {
    const int64_t writable_since = made_at(plan::writable_records(state) / plan::encode_as_path(folder));
    // Then that was an earlier folder of this name.
    const bool is_new =
        folder == project && writable_since < made_at(project) && follows_at_once(made_at(project), changed);
    if (writable_since != 0 && writable_since <= changed && !is_new) return true;
    if (folder.is_root()) break;
  }
  return false;
}

}  // namespace

WorktreeClaim find_worktree_claim(const config::Caller& caller, const sys::FileTree& files, const sys::Path& project) {
  const sys::Path pointer = project / ".git";
  if (!S_ISREG(files.inspect(pointer).mode)) return {};
  const auto named = git::follow_pointer(files, project);
  if (!named || named->common == named->directory || !git::points_back(files, {}, *named, project)) return {};
  const sys::Path repository = named->common.name() == ".git" ? named->common.parent() : named->common;
  // Git makes these in this order. A worktree that was deleted leaves its half behind, for another folder to match.
  const bool is_gits = follows_at_once(made_at(pointer), made_at(named->directory / "commondir"));
  return {repository, is_gits && !could_be_commands(project, files.inspect(pointer).changed, repository,
                                                    files.resolve(caller.state_directory).path)};
}

}  // namespace hutch::supervisor
