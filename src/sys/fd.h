#pragma once

#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

namespace hutch::sys {

// The one owner of a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(long number) : number_(static_cast<int>(number)) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    if (this != &other) reset(other.release());
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }

  // Leaves errno alone, so that an error can be read after its descriptors went out of scope.
  void reset(int number = -1) {
    const int saved = errno;
    if (number_ >= 0) ::close(number_);
    number_ = number;
    errno = saved;
  }

 private:
  int number_ = -1;
};

struct Pipe {
  Fd read;
  Fd write;
};

Pipe make_pipe();
std::vector<int> numbers_of(const std::vector<Fd>& descriptors);
Fd duplicate(int fd, int lowest = 3);
void set_nonblocking(int fd);

// Closes every descriptor above standard error but those in `keep`.
void close_others(std::vector<int> keep);

// Opens /dev/null on whichever of 0 to 2 is closed, so that no later descriptor lands there.
void fill_standard_descriptors();
void point_at_null(int fd);

}  // namespace hutch::sys
