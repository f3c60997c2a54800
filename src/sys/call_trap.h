#pragma once

#include <optional>
#include <string>

#include "sys/fd.h"

namespace hutch::sys {

// A call on a path, in which a process waits for the listener's answer.
struct TrappedCall {
  // `create` and `read` are opens as git makes them. Any other is a `write` or a `look`.
  enum class Kind : uint8_t { other, unlink, rmdir, mkdir, create, read, rename, write, look };

  struct Operand {
    int directory = 0;     // The caller's descriptor, or AT_FDCWD.
    uint64_t address = 0;  // Of the path, in the caller's memory.
    std::string path;
  };

  uint64_t id = 0;
  pid_t pid = 0;  // As the listener's pid namespace has it.
  Kind kind = Kind::other;
  Operand first;
  Operand second;  // Of a rename.
  int flags = 0;
  mode_t mode = 0;

  // The paths are empty until then, and the caller's only if it is still waiting afterwards.
  void read_paths();
};

// The listener of a seccomp filter. It is no boundary: a caller can change its arguments after they were read.
class CallTrap {
 public:
  explicit CallTrap(Fd listener);

  [[nodiscard]] int fd() const { return listener_.get(); }
  // Waits for a call. Nothing if its caller has gone meanwhile, or, from Linux 6.11, if no process has the filter.
  [[nodiscard]] std::optional<TrappedCall> receive() const;
  // If not, its pid may be another process's by now, and so may what was read by that pid.
  [[nodiscard]] bool is_waiting(const TrappedCall& call) const;

  // True once no process has the filter.
  [[nodiscard]] bool has_ended() const;

  // The answers: let the kernel make the call, end it with an errno or 0, or have it return a descriptor.
  void proceed(const TrappedCall& call) const;
  void finish(const TrappedCall& call, int error) const;
  void finish_with(const TrappedCall& call, const Fd& file) const;

 private:
  Fd listener_;
};

}  // namespace hutch::sys
