#include "history/copy.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

#include <array>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::history {

void copy_file(int from, int to_directory, const std::string& to, const std::string& action, CopyOptions options) {
  constexpr off_t least_shared_bytes = 65536;
  const sys::Stat status = sys::stat_of(from);
  if (!S_ISREG(status.st_mode)) sys::fail(action, EINVAL);
  const sys::Fd copy(
      sys::must(action, ::openat, to_directory, to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (status.st_size < least_shared_bytes || ::ioctl(copy.get(), FICLONE, from) != 0) {
    // No further than its size now: a command may be adding to it.
    for (off_t done = 0; done < status.st_size;) {
      if (sys::must(action, ::sendfile, copy.get(), from, &done, status.st_size - done) == 0) break;
    }
  }
  sys::must(action, ::fchmod, copy.get(), options.mode);
  const std::array times{status.st_atim, status.st_mtim};
  if (options.keeps_times) sys::must(action, ::futimens, copy.get(), times.data());
  if (options.is_durable) sys::must(action, ::fsync, copy.get());
}

void copy_entry(int from_directory, const std::string& from, int to_directory, const std::string& to, bool durable) {
  const std::string action = "copy " + from;
  const sys::Fd entry = sys::open_exact(from, O_PATH | O_NOFOLLOW, 0, from_directory);
  const sys::Stat status = sys::stat_of(entry.get());
  if (S_ISLNK(status.st_mode)) {
    const auto target = sys::read_link("", entry.get());
    if (!target) sys::fail(action);
    sys::must(action, ::symlinkat, target->c_str(), to_directory, to.c_str());
    return;
  }
  if (!S_ISREG(status.st_mode)) sys::fail(action, EINVAL);
  copy_file(sys::open_exact(from, O_RDONLY | O_NONBLOCK, 0, from_directory).get(), to_directory, to, action,
            {.mode = status.st_mode & 01777, .keeps_times = true, .is_durable = durable});
}

}  // namespace hutch::history
