#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

#include "sys/format.h"

namespace hutch::sys {

// What failed, for the failures that some code tells apart. No code reads an error's message.
enum class Fault : uint8_t { other, namespaces, id_map, loopback, mount, mount_proc, mount_overlay, exec, not_found };

// A failure whose message is fit to show: what was tried, why it failed and what to do.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int code = 0, Fault fault = Fault::other)
      : std::runtime_error(message), code_(code), fault_(fault) {}

  // The errno behind it, or 0.
  [[nodiscard]] int code() const { return code_; }
  [[nodiscard]] Fault fault() const { return fault_; }

 private:
  int code_;
  Fault fault_;
};

// What is being tried, in words that follow "cannot". It only refers to its text.
struct Action {
  Action(const char* words) : text(words) {}
  Action(const std::string& words) : text(words) {}
  Action(std::string_view words, Fault kind = Fault::other) : text(words), fault(kind) {}

  std::string_view text;
  Fault fault = Fault::other;
};

// "no such file or directory", to sit in the middle of a sentence.
std::string describe_errno(int code);

// Throws "cannot ACTION: REASON".
[[noreturn]] void fail(Action action, int code = errno);

// After a failed look at `path`. Throws if the failure is the machine's and says nothing about the
// path, since taking it for absent could drop a protection.
inline void refuse_to_guess(const std::string& path, int code = errno) {
  if (code == ENOMEM || code == EMFILE || code == ENFILE || code == EIO) fail("inspect " + path, code);
}

// The one system call wrapper: retries on EINTR, and otherwise returns what the call returned.
template <class Call, class... Args>
auto attempt(Call call, Args... args) {
  for (;;) {
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): it cannot tell which descriptors never block.
    const auto result = call(args...);
    if (result != -1 || errno != EINTR) return result;
  }
}

// The same for a call that has to succeed.
template <class Call, class... Args>
auto must(Action action, Call call, Args... args) {
  const auto result = attempt(call, args...);
  if (result == -1) fail(action);
  return result;
}

}  // namespace hutch::sys
