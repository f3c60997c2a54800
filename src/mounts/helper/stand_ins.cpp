#include "mounts/helper/stand_ins.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "sys/address.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"

namespace hutch::mounts {
void StandIns::lay(const sys::Path& path, sys::Fd mount) {
  lift(path);
  sys::restrict_mount(mount.get(), MOUNT_ATTR_RDONLY, false, path);
  const sys::Fd target = sys::open_exact(path, O_PATH | O_NOFOLLOW);
  // If the host has just replaced the file, the mount watch must find it bare, and protect it.
  struct statx status{};
  if (::statx(target.get(), "", AT_EMPTY_PATH, 0, &status) != 0 || (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0)
    sys::fail("cover " + path.text(), EBUSY);
  sys::attach_mount(mount.get(), target.get(), path);
  mounts_[path] = std::move(mount);
}

void StandIns::lift(const sys::Path& path) {
  const auto own = mounts_.extract(path);
  if (!own) return;
  // By its descriptor, since the path may lead to a protecting mount by now.
  sys::must("enter /proc", ::fchdir, workshop_.proc());
  ::umount2(sys::format("self/fd/{}", own.mapped().get()).c_str(), MNT_DETACH);
  sys::must("leave /proc", ::chdir, "/");
}

// No mount can make a name absent. But a sysctl file that has been withdrawn answers every call with
// ENOENT, and renaming an interface withdraws its files. By then, it could no longer be mounted.
void StandIns::make_absent(const sys::Path& path) {
  if (interface_.empty()) {
    sys::must("create a network namespace", ::unshare, CLONE_NEWNET);
    interface_ = "lo";
  }
  const std::string setting = sys::format("/proc/sys/net/ipv4/conf/{}/forwarding", interface_);
  lay(path, sys::clone_tree(sys::open_exact(setting, O_PATH).get(), setting));
  const std::string next = sys::format("gone{}", ++made_);
  ifreq request{};
  interface_.copy(request.ifr_name, IFNAMSIZ - 1);
  next.copy(request.ifr_newname, IFNAMSIZ - 1);
  if (::ioctl(sys::open_socket(AF_UNIX, SOCK_SEQPACKET).get(), SIOCSIFNAME, &request) != 0) {
    lift(path);
    sys::fail("remove " + path.text(), EBUSY);
  }
  interface_ = next;
}

bool StandIns::is_absent(const sys::Path& path) const {
  return mounts_.contains(path) && !sys::try_lstat(path) && sys::try_open_exact(path, O_PATH | O_NOFOLLOW);
}

sys::Paths StandIns::absent() const {
  sys::Paths paths;
  for (const auto& [path, mount] : mounts_) {
    if (is_absent(path)) paths.push_back(path);
  }
  return paths;
}

sys::Fd StandIns::replace(const sys::Path& path, mode_t mode, uint64_t size) {
  const plan::MountStep step{.kind = plan::MountStep::Kind::data, .target = path, .mode = mode, .size = size};
  const std::string name = sandbox::Scratch::name_of(step, ++made_);
  sys::Fd file;
  int folder = -1;
  lay(path, workshop_.work([&](sandbox::Scratch& scratch) {
    sys::Fd mount = scratch.make_mount(step, made_);
    folder = scratch.root().get();
    file = sys::open_file(name, O_WRONLY, 0, folder);
    return mount;
  }));
  ::unlinkat(folder, name.c_str(), 0);
  return file;
}

int StandIns::open_layer(const sys::Path& directory) {
  if (!layers_.contains(directory)) {
    sys::Fd writable;
    lay(directory, workshop_.work([&](sandbox::Scratch& scratch) {
      sys::must("enter /proc", ::fchdir, sys::open_file("self/fd", O_PATH, 0, workshop_.proc()).get());
      writable = scratch.make_mount({.kind = plan::MountStep::Kind::overlay, .temporary = true, .layers = {directory}},
                                    ++made_);
      scratch.park(writable);
      return sys::clone_tree(writable.get(), directory);
    }));
    layers_[directory] = std::move(writable);
  }
  return layers_[directory].get();
}

void StandIns::open_through(const sys::Path& directory, mode_t mode) {
  const sys::Path held = directory.parent();
  const sys::Fd hosts = workshop_.work([&](sandbox::Scratch&) {
    sys::must("enter " + held.parent().text(), ::fchdir, sys::open_exact(held.parent(), O_PATH | O_DIRECTORY).get());
    while (::umount2(held.name().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
    }
    const sys::Fd parent = sys::open_exact(held.name(), O_PATH | O_DIRECTORY);
    if (::mkdirat(parent.get(), directory.name().c_str(), mode) != 0 && errno != EEXIST)
      sys::fail("make " + directory.text());
    return sys::clone_tree(sys::open_exact(directory.name(), O_PATH | O_DIRECTORY, 0, parent.get()).get(), directory);
  });
  const sys::Fd copy = sys::open_exact(held, O_PATH | O_DIRECTORY);
  sys::must("make " + directory.text(), ::mkdirat, copy.get(), directory.name().c_str(), mode);
  sys::attach_mount(hosts.get(), sys::open_exact(directory.name(), O_PATH | O_DIRECTORY, 0, copy.get()).get(),
                    directory);
}

// From the workshop, where the mounts can go first. In the sandbox they last until their files are gone.
void StandIns::remove_directory(const sys::Path& directory, const Strings& files) {
  workshop_.work([&](sandbox::Scratch&) {
    const sys::Fd parent = sys::open_exact(directory.parent(), O_PATH | O_DIRECTORY);
    sys::must("enter " + directory.parent().text(), ::fchdir, parent.get());
    while (::umount2(directory.name().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
    }
    const sys::Fd folder = sys::open_exact(directory.name(), O_PATH | O_DIRECTORY, 0, parent.get());
    for (const auto& name : files) sys::must("remove " + name, ::unlinkat, folder.get(), name.c_str(), 0);
    sys::must("remove " + directory.text(), ::unlinkat, parent.get(), directory.name().c_str(), AT_REMOVEDIR);
    return sys::Fd();
  });
}

}  // namespace hutch::mounts
