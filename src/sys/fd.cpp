#include "sys/fd.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "sys/error.h"

namespace hutch::sys {

Pipe make_pipe() {
  std::array<int, 2> ends{};
  must("create a pipe", ::pipe2, ends.data(), O_CLOEXEC);
  return {.read = Fd(ends[0]), .write = Fd(ends[1])};
}

std::vector<int> numbers_of(const std::vector<Fd>& descriptors) {
  std::vector<int> numbers;
  numbers.reserve(descriptors.size());
  for (const auto& fd : descriptors) numbers.push_back(fd.get());
  return numbers;
}

Fd duplicate(int fd, int lowest) { return Fd(must("duplicate a descriptor", ::fcntl, fd, F_DUPFD_CLOEXEC, lowest)); }

void set_nonblocking(int fd) {
  const int flags = must("read descriptor flags", ::fcntl, fd, F_GETFL);
  must("set descriptor flags", ::fcntl, fd, F_SETFL, flags | O_NONBLOCK);
}

void close_others(std::vector<int> keep) {
  std::ranges::sort(keep);
  int next = 3;
  for (const int fd : keep) {
    if (fd > next) must("close descriptors", ::close_range, next, fd - 1, 0);
    next = std::max(next, fd + 1);
  }
  must("close descriptors", ::close_range, next, ~0U, 0);
}

void point_at_null(int fd) {
  Fd null(must("open /dev/null", ::open, "/dev/null", O_RDWR));
  if (null.get() == fd) {
    null.release();
  } else {
    must("redirect to /dev/null", ::dup2, null.get(), fd);
  }
}

void fill_standard_descriptors() {
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) == -1 && errno == EBADF) point_at_null(fd);
  }
}

}  // namespace hutch::sys
