#pragma once

#include "ipc/watch_messages.h"
#include "plan/plan.h"
#include "sys/fd.h"

namespace hutch::changes {

// From a mount namespace of its own, a command can rename a path that is a mount point only in the sandbox's. This
// holds each hidden or protected path open, to put it back at exit. A run without such namespaces pays nothing.
class Swaps {
 public:
  // Moves a path out of the project, and tells the user why and how to get it back.
  using SetAside = std::function<void(const sys::Path& path, const std::string& what)>;

  // Once the view is there, and before any command.
  Swaps(const ipc::WatchRun& run, sys::Fd root, sys::Fd mount_namespace);

  // After teardown.
  void put_right(const SetAside& set_aside, ipc::Reviewed& report);

 private:
  struct Watched {
    plan::MountStep step;
    sys::Fd file;     // The host's. In a draft, its cover.
    sys::Path layer;  // In a draft: the place of `top` in the upper layer.
    sys::Path top;
  };

  static bool put_back(const Watched& watched, const sys::Path& now, const SetAside& set_aside);
  static bool remake(const Watched& watched, const SetAside& set_aside);

  std::vector<Watched> watched_;
  sys::Fd mount_namespace_;  // So that a cover still has a path.
};

}  // namespace hutch::changes
