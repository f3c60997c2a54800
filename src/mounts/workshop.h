#pragma once

#include <functional>

#include "sandbox/mount_sources.h"

namespace hutch::mounts {

// Makes mounts for a running sandbox. Making one moves this process into the sandbox's user and
// mount namespaces for good, so it must have no other job.
class Workshop {
 public:
  explicit Workshop(sys::Fd mount_namespace);

  // Does ahead of time what would slow the first `work`.
  void prepare();
  // Runs `job` in a copy of the sandbox's mounts that the command can't see, and that has scratch space.
  sys::Fd work(const std::function<sys::Fd(sandbox::Scratch&)>& job);
  // Where the copies are.
  [[nodiscard]] int scratch() const { return scratch_.root().get(); }

  // The host's /proc.
  [[nodiscard]] int proc() const { return proc_.get(); }

 private:
  sys::Fd sandbox_;
  sys::Fd proc_;
  sys::Fd copy_;
  sandbox::Scratch scratch_{"/proc", plan::Holding::max_bytes};
};

// For good: no network, no new program, and a limit on memory. It has only the sandbox's files in view already.
void confine_mounter();

}  // namespace hutch::mounts
