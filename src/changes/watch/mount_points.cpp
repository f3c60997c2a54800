#include "changes/watch/mount_points.h"

#include <sys/file.h>

#include "plan/plan.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/walk.h"

namespace hutch::changes {

sys::Fd make_point(int parent, const std::string& name, bool is_directory) {
  if (is_directory) sys::must("make a mount point", ::mkdirat, parent, name.c_str(), 0700);
  sys::Fd point = sys::open_exact(name, is_directory ? O_RDONLY | O_DIRECTORY : O_RDWR | O_CREAT | O_EXCL,
                                  is_directory ? 0 : 0600, parent);
  ::fchmod(point.get(), plan::absent_mode);
  ::flock(point.get(), LOCK_SH | LOCK_NB);
  return point;
}

sys::Fd open_point(const sys::Path& path) {
  const mode_t mode = sys::try_lstat(path).value_or(sys::Stat{}).st_mode;
  sys::Fd point = sys::try_open_exact(path, !plan::marks_absence(mode) ? O_PATH | O_NOFOLLOW
                                            : S_ISREG(mode)            ? O_RDWR | O_NONBLOCK
                                                                       : O_RDONLY | O_NONBLOCK);
  ::flock(point.get(), LOCK_SH | LOCK_NB);
  return point;
}

void check_is_unused(int point) {
  const sys::Stat status = sys::stat_of(point);
  const bool is_unused =
      S_ISDIR(status.st_mode) ? sys::list_directory(".", point).empty() : status.st_size == 0 && status.st_nlink == 1;
  const bool is_shared = S_ISREG(status.st_mode) && ::fcntl(point, F_SETLEASE, F_WRLCK) != 0 && errno == EAGAIN;
  ::fcntl(point, F_SETLEASE, F_UNLCK);
  if (!is_unused || is_shared) throw sys::Error("its mount point was tampered with");
}

bool is_on_one_mount(int one, int other) {
  struct statx first{};
  struct statx second{};
  return ::statx(one, "", AT_EMPTY_PATH, STATX_MNT_ID, &first) == 0 &&
         ::statx(other, "", AT_EMPTY_PATH, STATX_MNT_ID, &second) == 0 && first.stx_mnt_id == second.stx_mnt_id &&
         first.stx_dev_minor == second.stx_dev_minor;
}

void remove_empty_folders(const sys::Path& top) {
  const auto leave = [&](const sys::Found& folder, int) {
    if (folder.path != ".") ::unlinkat(folder.parent, folder.name.c_str(), AT_REMOVEDIR);
  };
  if (const sys::Fd opened = sys::try_open_exact(top, O_PATH | O_DIRECTORY))
    sys::Walker{.visit = [](const sys::Found&) { return true; }, .leave = leave}.walk(opened.get(), ".", ".");
}

}  // namespace hutch::changes
