#include "protect/nested_repositories.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <deque>

#include "sys/path.h"

namespace hutch::protect {
namespace {

constexpr std::chrono::seconds longest_search{1};
constexpr size_t most_reported = 1000;

int64_t change_time(const std::string& path) {
  return sys::nanoseconds(sys::try_lstat(path).value_or(sys::Stat{}).st_ctim);
}

bool is_git_directory(const std::string& path) {
  return sys::try_lstat(path + "/commondir") || (sys::try_lstat(path + "/objects") && sys::try_lstat(path + "/refs"));
}

// Its device, if a directory there has two links and one more for each directory in it. Others may always say two.
std::optional<dev_t> device_that_counts_links(const std::string& directory) {
  struct statfs system{};
  const auto status = sys::try_lstat(directory);
  if (!status || ::statfs(directory.c_str(), &system) != 0) return std::nullopt;
  const bool counts =
      system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC || system.f_type == TMPFS_MAGIC;
  return counts ? std::optional(status->st_dev) : std::nullopt;
}

struct Folder {
  std::string path;
  bool is_leaf = false;

  // Most files are in leaves, where only two names can matter.
  [[nodiscard]] std::vector<sys::DirectoryEntry> entries() const {
    if (!is_leaf) return sys::try_list_directory(path);
    std::vector<sys::DirectoryEntry> found;
    for (const char* name : {".git", "HEAD"}) {
      if (const auto status = sys::try_lstat(sys::join_path(path, name)))
        found.push_back({name, static_cast<unsigned char>(IFTODT(status->st_mode))});
    }
    return found;
  }
};

}  // namespace

bool NestedRepositories::was_configured(const std::string& dot_git) const {
  Strings paths{dot_git};
  if (S_ISDIR(sys::try_lstat(dot_git).value_or(sys::Stat{}).st_mode)) {
    paths = {dot_git + "/config", dot_git + "/commondir", dot_git + "/hooks"};
    for (const auto& hook : sys::try_list_directory(dot_git + "/hooks"))
      paths.push_back(sys::format("{}/hooks/{}", dot_git, hook.name));
  }
  return std::ranges::any_of(paths, [this](const auto& path) { return change_time(path) > began_at_; }) ||
         is_new(dot_git);
}

bool NestedRepositories::is_new(const std::string& path) const {
  struct statx status{};
  return ::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) == 0 &&
         (status.stx_mask & STATX_BTIME) != 0 &&
         sys::nanoseconds({status.stx_btime.tv_sec, status.stx_btime.tv_nsec}) >= earliest_stamp_;
}

Strings NestedRepositories::find_changed() const {
  const auto start = Clock::now();
  const auto allowance = (start - began_) / 10;
  const auto counting_device = device_that_counts_links(project_);
  std::deque<Folder> changed;
  std::deque<Folder> others;
  const auto note = [&](std::string path) {
    const sys::Stat status = sys::try_lstat(path).value_or(sys::Stat{});
    (sys::nanoseconds(status.st_ctim) >= earliest_stamp_ ? changed : others)
        .push_back({std::move(path), status.st_dev == counting_device && status.st_nlink == 2});
  };
  note(project_);

  Strings found;
  for (Clock::duration spent{}; spent < longest_search && found.size() < most_reported; spent = Clock::now() - start) {
    auto& queue = changed.empty() ? others : changed;
    if (queue.empty() || (changed.empty() && std::max<Clock::duration>(spent, Milliseconds(1)) > allowance)) break;
    const Folder folder = std::move(queue.front());
    queue.pop_front();
    const std::string& directory = folder.path;
    for (const auto& entry : folder.entries()) {
      std::string path = sys::join_path(directory, entry.name);
      if (entry.name == "HEAD" && directory != project_ && is_git_directory(directory)) {
        if (was_configured(directory)) found.push_back(directory);
      } else if (entry.name != ".git") {
        if (entry.type == DT_DIR) note(std::move(path));
      } else if (directory != project_ && was_configured(path)) {
        found.push_back(std::move(path));
      }
    }
  }
  return found;
}

}  // namespace hutch::protect
