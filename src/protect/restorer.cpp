#include "protect/restorer.h"

#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"

namespace hutch::protect {
namespace {

void enter_mounts(const sys::Fd& mount_namespace) {
  sys::must("enter the sandbox", ::setns, mount_namespace.get(), CLONE_NEWNS);
}

}  // namespace

Restorer::Restorer(sys::Fd mount_namespace)
    : sandbox_(std::move(mount_namespace)), self_(sys::open_file("/proc/self", O_PATH)) {
  const sys::Fd owner(sys::must("find the sandbox's user namespace", ::ioctl, sandbox_.get(), NS_GET_USERNS));
  sys::must("enter the sandbox", ::setns, owner.get(), CLONE_NEWUSER);
  enter_mounts(sandbox_);
  ::umask(0);
}

void Restorer::prepare() {
  if (workshop_) return;
  sys::must("make a mount namespace", ::unshare, CLONE_NEWNS);
  workshop_ = sys::open_file("ns/mnt", O_RDONLY, 0, self_.get());
  scratch_.prepare();
  enter_mounts(sandbox_);
}

sys::Fd Restorer::make_cover(const plan::MountStep& step, size_t index) {
  prepare();
  enter_mounts(workshop_);
  sys::Fd cover = scratch_.make_mount(step, index);
  enter_mounts(sandbox_);
  return cover;
}

bool Restorer::restore(plan::MountStep step, size_t index) {
  using Kind = plan::MountStep::Kind;
  const sys::Fd target = sys::try_open_exact(step.target, O_PATH | O_NOFOLLOW);
  struct statx status{};
  if (!target || ::statx(target.get(), "", AT_EMPTY_PATH, STATX_TYPE, &status) == -1) return false;
  struct statvfs mounted{};
  const bool lacks_read_only = step.kind == Kind::rebind && step.read_only && ::fstatvfs(target.get(), &mounted) == 0 &&
                               (mounted.f_flag & ST_RDONLY) == 0;
  if ((status.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 && !lacks_read_only) return false;
  if ((step.kind == Kind::data || step.kind == Kind::link_cover) && S_ISDIR(status.stx_mode)) return false;
  if (step.kind == Kind::hide) step.mode = status.stx_mode & S_IFMT;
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

}  // namespace hutch::protect
