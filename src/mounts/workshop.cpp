#include "mounts/workshop.h"

#include <sys/ioctl.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"
#include "sys/seccomp.h"

namespace hutch::mounts {
namespace {

void enter_mounts(const sys::Fd& mount_namespace) {
  sys::must("enter the sandbox", ::setns, mount_namespace.get(), CLONE_NEWNS);
}

}  // namespace

Workshop::Workshop(sys::Fd mount_namespace)
    : sandbox_(std::move(mount_namespace)), proc_(sys::open_file("/proc", O_PATH)) {
  sys::enter_owner_of(sandbox_.get());
  enter_mounts(sandbox_);
  ::umask(0);
}

void confine_mounter() { sys::confine_self(sys::mounter_filter()); }

void Workshop::prepare() {
  if (copy_) return;
  sys::must("make a mount namespace", ::unshare, CLONE_NEWNS);
  copy_ = sys::open_file("self/ns/mnt", O_RDONLY, 0, proc_.get());
  scratch_.prepare();
  enter_mounts(sandbox_);
}

sys::Fd Workshop::work(const std::function<sys::Fd(sandbox::Scratch&)>& job) try {
  prepare();
  enter_mounts(copy_);
  sys::Fd made = job(scratch_);
  enter_mounts(sandbox_);
  return made;
} catch (const sys::Error&) {
  if (::setns(sandbox_.get(), CLONE_NEWNS) != 0) std::abort();  // Going on would mount in the wrong place.
  throw;
}

}  // namespace hutch::mounts
