#include "mounts/helper/draft_renames.h"

#include <dirent.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "plan/names.h"
#include "sys/error.h"
#include "sys/walk.h"

namespace hutch::mounts {
namespace {

// Copies every file into the draft, which is the part that can fail for want of room or rights, and shows nowhere.
void copy_up(int parent, const std::string& name) {
  const auto touch = [](const sys::Found& found) {
    if (found.is_too_deep) sys::fail("rename a directory", EXDEV);
    const std::array times{found.status.st_atim, found.status.st_mtim};
    // A file of another user's can't be copied. `mv` then does what it can.
    if (::utimensat(found.parent, found.name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == -1)
      sys::fail("rename a directory", errno == ENOSPC || errno == EDQUOT ? errno : EXDEV);
    return true;
  };
  sys::Walker{.visit = touch}.walk(parent, name, ".");
}

uint64_t mount_of(int at, const std::string& path) {
  struct statx status{};
  ::statx(at, path.c_str(), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_MNT_ID, &status);
  return status.stx_mnt_id;
}

// The folder has been copied up, so all of these can be set.
void copy_owner_and_xattrs(int from, int to, const sys::Stat& status) {
  sys::attempt(::fchown, to, status.st_uid, status.st_gid);
  std::string names(std::max<ssize_t>(::flistxattr(from, nullptr, 0), 0), '\0');
  if (!names.empty()) names.resize(std::max<ssize_t>(::flistxattr(from, names.data(), names.size()), 0));
  for (const auto& name : sys::split(names, '\0')) {
    std::string value(XATTR_SIZE_MAX, '\0');
    const ssize_t size = ::fgetxattr(from, name.c_str(), value.data(), value.size());
    if (size >= 0) ::fsetxattr(to, name.c_str(), value.data(), size, 0);
  }
}

// Moves what is in one directory into another, which it makes if need be, and removes the first.
void move_contents(int from_parent, const std::string& from, int to_parent, const std::string& to) {
  const sys::Fd source = sys::open_exact(from, O_RDONLY | O_DIRECTORY, 0, from_parent);
  const sys::Stat status = sys::stat_of(source.get());
  if (::mkdirat(to_parent, to.c_str(), 0700) == -1 && errno != EEXIST) sys::fail("rename a directory");
  const sys::Fd target = sys::open_exact(to, O_RDONLY | O_DIRECTORY, 0, to_parent);
  for (const auto& entry : sys::list_directory(".", source.get())) {
    const char* name = entry.name.c_str();
    if (::renameat2(source.get(), name, target.get(), name, RENAME_NOREPLACE) == 0) continue;
    if (entry.type != DT_DIR || (errno != EXDEV && errno != EEXIST)) sys::fail("rename a directory");
    move_contents(source.get(), entry.name, target.get(), entry.name);
  }
  const std::array times{status.st_atim, status.st_mtim};
  copy_owner_and_xattrs(source.get(), target.get(), status);
  ::fchmod(target.get(), status.st_mode & 07777);
  ::futimens(target.get(), times.data());
  sys::must("rename a directory", ::unlinkat, from_parent, from.c_str(), AT_REMOVEDIR);
}

}  // namespace

DraftRenames::DraftRenames(const ipc::AnswerCalls& plan) : plan_(plan) {
  for (const auto& step : plan.view.steps) {
    if (!step.layers.empty() && !step.source.empty())
      layers_.push_back({step.target, sys::open_exact(step.source, O_PATH)});
  }
}

void DraftRenames::make_movable(const sys::Fd& parent, const std::string& name, const sys::Path& path) const {
  const auto status = sys::try_lstat(name, parent.get());
  const auto inner_first = std::views::reverse(layers_);
  const auto layer = std::ranges::find_if(inner_first, [&](const Layer& one) { return path.is_within(one.target); });
  if (!status || !S_ISDIR(status->st_mode) || layer == inner_first.end()) return;
  // An image is the root, and so has all other mounts within it.
  if (mount_of(parent.get(), "") != mount_of(AT_FDCWD, layer->target)) return;
  // An overlay gives a directory that it merges one link.
  if (status->st_nlink != 1 && sys::try_open_exact(sys::relative_path(path, layer->target), O_PATH, layer->upper.get()))
    return;
  if (std::ranges::any_of(plan_.view.steps, [&](const auto& step) { return step.target.is_within(path); })) return;
  copy_up(parent.get(), name);
  const std::string temporary = "." + plan::generate_name("hutch-rename");
  try {
    move_contents(parent.get(), name, parent.get(), temporary);
  } catch (const sys::Error&) {
    if (sys::try_lstat(temporary, parent.get())) move_contents(parent.get(), temporary, parent.get(), name);
    throw;
  }
  sys::must("rename a directory", ::renameat, parent.get(), temporary.c_str(), parent.get(), name.c_str());
}

}  // namespace hutch::mounts
