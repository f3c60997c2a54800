#include "mounts/restorer.h"

#include <sys/mount.h>
#include <sys/statvfs.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"

namespace hutch::mounts {

Restorer::Restorer(const plan::View& view, sys::Fd mount_namespace, const sys::Fd& copies)
    : workshop_(std::move(mount_namespace)), copies_(sys::duplicate(copies.get())) {
  for (size_t i = 0; i < view.steps.size(); ++i) {
    const plan::MountStep& step = view.steps[i];
    if (step.kind != plan::MountStep::Kind::copy) continue;
    // The host may have replaced it already, and then this is the host's own.
    const sys::Fd mounted = sys::try_open_exact(step.target, O_PATH | O_NOFOLLOW);
    sys::Stat status{};
    if (!mounted || ::fstat(mounted.get(), &status) != 0 || status.st_dev != sys::stat_of(copies.get()).st_dev)
      continue;
    spares_[i].mount =
        sys::Fd(::open_tree(mounted.get(), "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH));
  }
}

void Restorer::adopt(const plan::MountStep& step, size_t index) {
  spares_[index] = {sys::open_exact(sandbox::Scratch::name_of(step), O_PATH | O_NOFOLLOW, 0, scratch()), true};
}

void Restorer::adopt(const sys::Path& original, uint64_t inode, size_t index) {
  const sys::Fd file = sys::open_exact(original, O_PATH);
  const sys::Stat status = sys::stat_of(file.get());
  if (!S_ISREG(status.st_mode) || status.st_ino != inode) sys::fail("cover " + original.text(), ESTALE);
  spares_[index] = {sys::clone_tree(file.get(), original)};
}

sys::Fd Restorer::make_cover(const plan::MountStep& step, size_t index) {
  return workshop_.work([&](sandbox::Scratch& scratch) {
    if (step.kind != plan::MountStep::Kind::copy) return scratch.make_mount(step, index);
    Spare& spare = spares_.at(index);
    if (!std::exchange(spare.is_parked, true)) scratch.park(spare.mount);
    return sys::clone_tree(spare.mount.get(), step.target);
  });
}

bool Restorer::restore(plan::MountStep step, size_t index) {
  using Kind = plan::MountStep::Kind;
  const sys::Fd target = sys::try_open_exact(step.target, O_PATH | O_NOFOLLOW);
  struct statx status{};
  if (!target || ::statx(target.get(), "", AT_EMPTY_PATH, STATX_TYPE, &status) == -1) return false;
  // What is there now is the command's, and the engine will catch it.
  if (step.is_loose && sys::try_lstat(plan::removal_mark_of(sandbox::Scratch::name_of(step)), copies_.get()))
    return false;
  struct statvfs mounted{};
  const bool lacks_read_only = step.kind == Kind::rebind && step.read_only && ::fstatvfs(target.get(), &mounted) == 0 &&
                               (mounted.f_flag & ST_RDONLY) == 0;
  if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 && !lacks_read_only) return false;
  if ((step.kind == Kind::data || step.kind == Kind::link_cover) && S_ISDIR(status.stx_mode)) return false;
  if (step.kind == Kind::hide) step.mode = (status.stx_mode & S_IFMT) | (step.mode & S_IXUSR);
  if (step.purpose == plan::Purpose::mask && S_ISDIR(status.stx_mode)) return false;
  if (step.purpose == plan::Purpose::mask && !spares_[index].mount) step.kind = Kind::data;
  if (step.kind == Kind::copy && (!spares_[index].mount || S_ISDIR(step.mode) != S_ISDIR(status.stx_mode)))
    step = {.kind = Kind::rebind, .target = step.target, .read_only = true};
  try {
    const bool is_covered = sandbox::is_made_in_scratch(step);
    const sys::Fd mount = is_covered ? make_cover(step, index) : sys::clone_tree(target.get(), step.target);
    if (!is_covered && step.read_only) sys::restrict_mount(mount.get(), MOUNT_ATTR_RDONLY, true, step.target);
    sys::attach_mount(mount.get(), target.get(), step.target);
  } catch (const sys::Error& error) {
    if (error.code() != ENOENT) throw;  // Or it was replaced once more, and there will be news of that.
  }
  return true;
}

}  // namespace hutch::mounts
