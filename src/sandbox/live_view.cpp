#include "sandbox/live_view.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "sandbox/view.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/format.h"
#include "sys/mounts.h"
#include "sys/process.h"

namespace hutch::sandbox {
namespace {

using Place = plan::ViewChange::Place;

// A way to write in a directory of the tmpfs at `holder`. Never in one of the host's, whose being
// read-only this process could lift as well.
sys::Fd unsealed(sys::Fd directory, const sys::Path& holder) {
  struct statfs system{};
  sys::must("inspect a file system", ::fstatfs, directory.get(), &system);
  const bool is_private = system.f_type == TMPFS_MAGIC || (holder.is_root() && system.f_type == OVERLAYFS_SUPER_MAGIC);
  if (holder.empty() || !is_private ||
      sys::stat_of(directory.get()).st_dev != sys::try_lstat(holder).value_or(sys::Stat{}).st_dev)
    throw sys::Error("a folder on the way has been moved or removed; try again");
  if ((system.f_flags & ST_RDONLY) == 0) return directory;
  sys::Fd clone = sys::clone_tree(directory.get(), holder);
  mount_attr change{.attr_set = 0, .attr_clr = MOUNT_ATTR_RDONLY, .propagation = 0, .userns_fd = 0};
  sys::must("write in " + holder.text(), ::mount_setattr, clone.get(), "", AT_EMPTY_PATH, &change, sizeof change);
  return clone;
}

sys::Fd reach(const sys::Path& path, const sys::Path& holder, mode_t type, const std::string& link = "") {
  sys::Fd found = sys::try_open_exact(path, O_PATH | O_NOFOLLOW);
  if (!found && errno == ENOENT) {
    const sys::Fd parent = unsealed(reach(path.parent(), holder, S_IFDIR), holder);
    const std::string name = path.name();
    const int made = S_ISLNK(type)   ? ::symlinkat(link.c_str(), parent.get(), name.c_str())
                     : S_ISDIR(type) ? ::mkdirat(parent.get(), name.c_str(), 0755)
                                     : ::mknodat(parent.get(), name.c_str(), S_IFREG | 0444, 0);
    if (made == -1) sys::fail(sys::format("create {} in the sandbox", path));
    found = sys::try_open_exact(path, O_PATH | O_NOFOLLOW);
  }
  const mode_t there = found ? sys::stat_of(found.get()).st_mode : 0;
  if (!found || S_ISDIR(there) != S_ISDIR(type) || S_ISLNK(there) != S_ISLNK(type) ||
      (S_ISLNK(type) && sys::read_link("", found.get()) != link)) {
    throw sys::Error(sys::format(
        "the command has put something else at {}, or on the way there; remove that inside, and try again", path));
  }
  return found;
}

// In a mount namespace of this process's own, copied from the host's.
std::vector<sys::Fd> build_trees(const plan::ViewChange& change) {
  if (change.trees.empty()) return {};
  sys::must("make a mount namespace", ::unshare, CLONE_NEWNS);
  plan::View view{.steps = change.steps};
  view.steps.insert(view.steps.begin(), {.kind = plan::MountStep::Kind::tmpfs, .target = sys::Path("/")});
  build_view(view, {}, "/proc");
  std::vector<sys::Fd> trees;
  for (const auto& tree : change.trees)
    trees.push_back(sys::clone_tree(sys::open_exact(tree.top.step.target, O_PATH).get(), tree.top.step.target));
  return trees;
}

sys::Fd open_mount(const sys::Path& path) {
  sys::Fd mount = sys::try_open_exact(path, O_PATH | O_NOFOLLOW);
  struct statx status{};
  if (::statx(mount.get(), "", AT_EMPTY_PATH, 0, &status) != 0 || (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0)
    throw sys::Error(sys::format("the command has moved {}; put it back, and try again", path));
  return mount;
}

void attach_trees(const plan::ViewChange& change, const std::vector<sys::Fd>& trees) {
  const auto reach_top = [&](size_t i) {
    const Place& top = change.trees[i].top;
    return reach(top.step.target, top.private_holder, sys::stat_of(trees[i].get()).st_mode);
  };
  // All that the command can make fail, before anything is mounted.
  for (size_t i = 0; i < trees.size(); ++i) {
    reach_top(i);
    for (const auto& path : change.trees[i].moved) open_mount(path);
  }
  for (const auto& [step, holder] : change.around) {
    if (step.purpose != plan::Purpose::pin) reach(step.target, holder, S_IFLNK, step.content);
  }
  for (const auto& [step, holder] : change.around) {
    if (step.purpose != plan::Purpose::pin) continue;
    const sys::Fd folder = reach(step.target, holder, S_IFDIR);
    sys::attach_mount(sys::clone_tree(folder.get(), step.target).get(), folder.get(), step.target);
  }
  for (size_t i = 0; i < trees.size(); ++i) {
    const auto& [top, moved] = change.trees[i];
    std::vector<std::pair<sys::Fd, sys::Fd>> moves;
    for (const auto& path : moved) {
      moves.emplace_back(open_mount(path), sys::open_exact(sys::relative_path(path, top.step.target),
                                                           O_PATH | O_NOFOLLOW, 0, trees[i].get()));
    }
    sys::attach_mount(trees[i].get(), reach_top(i).get(), top.step.target);
    for (const auto& [mount, place] : moves) sys::attach_mount(mount.get(), place.get(), top.step.target);
  }
}

}  // namespace

void change_view(int mount_namespace, const plan::ViewChange& change) {
  sys::run_in_borrowed_process([&] {
    sys::enter_owner_of(mount_namespace);
    const std::vector<sys::Fd> trees = build_trees(change);
    sys::must("enter the sandbox", ::setns, mount_namespace, CLONE_NEWNS);
    ::umask(0);
    attach_trees(change, trees);
    for (const auto& path : change.uncovered) {
      const auto is_there = [&](const plan::ViewChange::Tree& tree) { return tree.top.step.target == path; };
      if (std::ranges::any_of(change.trees, is_there)) continue;
      sys::must("enter " + path.parent().text(), ::fchdir, sys::open_exact(path.parent(), O_PATH | O_DIRECTORY).get());
      // The host may have replaced the file just now, and the cover with it.
      if (::umount2(path.name().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) != 0 && errno != EINVAL && errno != ENOENT)
        sys::fail("uncover " + path.text());
    }
  });
}

void rewrite_file(int mount_namespace, const sys::Path& path, const std::string& text) {
  sys::run_in_borrowed_process([&] {
    sys::enter_owner_of(mount_namespace);
    sys::must("enter the sandbox", ::setns, mount_namespace, CLONE_NEWNS);
    const sys::Fd folder = unsealed(sys::open_exact(path.parent(), O_PATH | O_DIRECTORY), path.parent());
    const std::string next = "." + path.name();
    ::unlinkat(folder.get(), next.c_str(), 0);
    sys::write_all(sys::open_exact(next, O_WRONLY | O_CREAT | O_EXCL, 0644, folder.get()).get(), text);
    sys::must("replace " + path.text(), ::renameat, folder.get(), next.c_str(), folder.get(), path.name().c_str());
  });
}

}  // namespace hutch::sandbox
