#include "history/copy.h"

#include <array>

#include "sys/error.h"
#include "sys/files.h"

namespace hutch::history {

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
  const sys::Fd copy = sys::open_file(to, O_WRONLY | O_CREAT | O_EXCL, 0600, to_directory);
  sys::copy_content(sys::open_exact(from, O_RDONLY | O_NONBLOCK, 0, from_directory).get(), copy.get(), from);
  sys::must(action, ::fchmod, copy.get(), status.st_mode & 01777);
  const std::array times{status.st_atim, status.st_mtim};
  sys::must(action, ::futimens, copy.get(), times.data());
  if (durable) sys::must(action, ::fsync, copy.get());
}

}  // namespace hutch::history
