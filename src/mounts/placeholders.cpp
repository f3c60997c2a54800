#include "mounts/placeholders.h"

#include <sys/file.h>

#include <thread>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::mounts {
namespace {

sys::Fd make_placeholder(const plan::Placeholder& wanted) {
  const std::string name = wanted.path.name();
  for (int tries = 1;; ++tries) {
    const sys::Fd parent = sys::open_exact(wanted.path.parent(), O_PATH | O_DIRECTORY);
    const int made = S_ISDIR(wanted.type) ? ::mkdirat(parent.get(), name.c_str(), plan::absent_mode)
                                          : ::mknodat(parent.get(), name.c_str(), S_IFREG | plan::absent_mode, 0);
    if (made == -1 && errno != EEXIST) sys::fail(sys::format("create the mount point {}", wanted.path));
    sys::Fd lock = sys::try_open_exact(name, O_RDONLY | O_NONBLOCK, parent.get());
    // Another run may be removing it just now.
    if (tries == 50 || (lock && ::flock(lock.get(), LOCK_SH | LOCK_NB) == 0 && sys::stat_of(lock.get()).st_nlink > 0))
      return lock;
    std::this_thread::sleep_for(Milliseconds(2));
  }
}

void make_ordinary(int file, const sys::Stat& status) {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  ::fchmod(file, (status.st_mode & S_ISGID) | ((S_ISDIR(status.st_mode) ? 0777 : 0666) & ~mask));
}

// The command may have made the folder read-only meanwhile.
bool unlink_despite_mode(const sys::Fd& parent, const std::string& name, int flags) {
  if (::unlinkat(parent.get(), name.c_str(), flags) == 0) return true;
  if (errno != EACCES) return false;
  const mode_t mode = sys::stat_of(parent.get()).st_mode & 07777;
  if (::fchmodat(parent.get(), ".", mode | S_IWUSR, 0) != 0) return false;
  const bool is_gone = ::unlinkat(parent.get(), name.c_str(), flags) == 0;
  sys::attempt(::fchmodat, parent.get(), ".", mode, 0);
  return is_gone;
}

}  // namespace

bool is_placeholder_file(const sys::Path& path) {
  const sys::Stat status = sys::try_lstat(path).value_or(sys::Stat{});
  return S_ISREG(status.st_mode) && plan::marks_absence(status.st_mode) && status.st_size == 0;
}

void keep_if_written(int file) {
  const sys::Stat status = sys::stat_of(file);
  if (plan::marks_absence(status.st_mode) && status.st_size > 0) make_ordinary(file, status);
}

Placeholders::Placeholders(const std::vector<plan::Placeholder>& wanted) {
  try {
    for (const auto& one : wanted) locks_.emplace_back(one.path, make_placeholder(one));
  } catch (const sys::Error&) {
    release();
    throw;
  }
}

void Placeholders::release() noexcept {
  for (; !locks_.empty(); locks_.pop_back()) {
    locks_.back().second.reset();
    remove_placeholder(locks_.back().first);
  }
}

void remove_placeholder(const sys::Path& path) noexcept try {
  const sys::Fd parent = sys::open_exact(path.parent(), O_PATH | O_DIRECTORY);
  const sys::Fd file = sys::try_open_exact(path.name(), O_RDONLY | O_NONBLOCK, parent.get());
  if (!file || ::flock(file.get(), LOCK_EX | LOCK_NB) != 0) return;
  const sys::Stat status = sys::stat_of(file.get());
  const bool is_directory = S_ISDIR(status.st_mode);
  if (!plan::marks_absence(status.st_mode)) return;
  if ((!is_directory && status.st_size > 0) ||
      !unlink_despite_mode(parent, path.name(), is_directory ? AT_REMOVEDIR : 0))
    make_ordinary(file.get(), status);
} catch (const std::exception&) {
  return;  // It went with its folder.
}

}  // namespace hutch::mounts
