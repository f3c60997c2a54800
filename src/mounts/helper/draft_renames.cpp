#include "mounts/helper/draft_renames.h"

#include <dirent.h>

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
  ::fchmod(target.get(), status.st_mode & 07777);
  ::futimens(target.get(), times.data());
  sys::must("rename a directory", ::unlinkat, from_parent, from.c_str(), AT_REMOVEDIR);
}

}  // namespace

DraftRenames::DraftRenames(const ipc::AnswerCalls& plan) : plan_(plan) {
  for (const auto& step : plan.view.steps) {
    if (step.kind == plan::MountStep::Kind::overlay)
      layers_.push_back({step.target, sys::open_exact(step.source, O_PATH)});
  }
}

void DraftRenames::make_movable(const sys::Fd& parent, const std::string& name, const sys::Path& path) const {
  const auto status = sys::try_lstat(name, parent.get());
  const auto inner_first = std::views::reverse(layers_);
  const auto layer = std::ranges::find_if(inner_first, [&](const Layer& one) { return path.is_within(one.target); });
  if (!status || !S_ISDIR(status->st_mode) || layer == inner_first.end()) return;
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
