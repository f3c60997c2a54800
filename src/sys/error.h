#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace hutch::sys {

// A failure whose message is fit to show: what was tried, why it failed and what to do.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int code = 0) : std::runtime_error(message), code_(code) {}

  // The errno behind it, or 0.
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

// "no such file or directory", to sit in the middle of a sentence.
std::string describe_errno(int code);

// Throws "cannot ACTION: REASON".
[[noreturn]] void fail(std::string_view action, int code = errno);

// After a failed look at `path`. Throws if the failure is the machine's and says nothing about the
// path, since taking it for absent could drop a protection.
inline void refuse_to_guess(const std::string& path, int code = errno) {
  if (code == ENOMEM || code == EMFILE || code == ENFILE || code == EIO) fail("inspect " + path, code);
}

// The one system call wrapper: retries on EINTR, and otherwise returns what the call returned.
template <class Call, class... Args>
auto attempt(Call call, Args... args) {
  for (;;) {
    const auto result = call(args...);
    if (result != -1 || errno != EINTR) return result;
  }
}

// The same for a call that has to succeed.
template <class Call, class... Args>
auto must(std::string_view action, Call call, Args... args) {
  const auto result = attempt(call, args...);
  if (result == -1) fail(action);
  return result;
}

}  // namespace hutch::sys
