#pragma once

#include "sandbox/mount_sources.h"

namespace hutch::protect {

// Puts dropped mounts back in a running sandbox. Making one moves this process into the sandbox's
// user and mount namespaces for good, so it must have no other job.
class Restorer {
 public:
  explicit Restorer(sys::Fd mount_namespace);

  // Does ahead of time what would slow the first `restore`.
  void prepare();
  // Covers the step's target if it exists and lacks that mount. True if it did. `index` tells steps apart.
  bool restore(plan::MountStep step, size_t index);

 private:
  sys::Fd make_cover(const plan::MountStep& step, size_t index);

  sys::Fd sandbox_;
  sys::Fd self_;      // In the host's /proc.
  sys::Fd workshop_;  // A namespace for the scratch space, where the command can't see it.
  sandbox::Scratch scratch_{"/proc"};
};

}  // namespace hutch::protect
