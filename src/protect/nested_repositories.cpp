#include "protect/nested_repositories.h"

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
  std::deque<std::string> changed;
  std::deque<std::string> others;
  const auto note = [&](std::string path) {
    (change_time(path) >= earliest_stamp_ ? changed : others).push_back(std::move(path));
  };
  note(project_);

  Strings found;
  for (Clock::duration spent{}; spent < longest_search && found.size() < most_reported; spent = Clock::now() - start) {
    auto& queue = changed.empty() ? others : changed;
    if (queue.empty() || (changed.empty() && std::max<Clock::duration>(spent, Milliseconds(1)) > allowance)) break;
    const std::string directory = std::move(queue.front());
    queue.pop_front();
    for (const auto& entry : sys::try_list_directory(directory)) {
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
