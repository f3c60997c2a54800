#pragma once

#include "ipc/channel.h"
#include "ipc/watch_messages.h"
#include "plan/plan.h"

namespace hutch::mounts {

// Puts a protection back after the kernel has dropped it, which it does when the host replaces or
// removes the file, or a nested namespace renames it away.
//
// It is a process in a session of its own, so that it works on while hutch is suspended or blocked
// on a terminal, and it forks nothing, so that a command can't starve it of processes.
class MountWatch {
 public:
  explicit MountWatch(const plan::View& view);

  void begin(int mount_namespace, int mount_table, const sys::Fd& copies) const {
    std::vector handles{mount_namespace, mount_table};
    if (copies) handles.push_back(copies.get());
    channel_.send(ipc::Ready{}, handles);
  }
  void add(const ipc::WatchMore& more) const { channel_.send(more); }
  // Returns once it no longer covers these.
  void forget(const sys::Paths& uncovered);

  [[nodiscard]] int fd() const { return channel_.fd(); }
  // Notes one piece of news, if there is any. Throws if the watch has failed or died.
  void hear_waiting() {
    if (channel_.has_input()) hear();
  }
  // Has it end, without waiting.
  void stop() const { process_.signal(SIGKILL); }
  // Waits for that, and returns the hidden paths that it had to cover again.
  Strings finish();

  ipc::CoverChannel covers;  // For the engine.

 private:
  // True for the answer to `forget`.
  bool hear();

  ipc::MountWatchChannel channel_;
  sys::Child process_;
  Strings replaced_;
};

}  // namespace hutch::mounts
