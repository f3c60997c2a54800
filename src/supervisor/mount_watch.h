#pragma once

#include "protocol/plan.h"
#include "sys/event_loop.h"

namespace hutch::supervisor {

// Puts a protection back after the kernel has dropped it, which it does when the host replaces the
// file by rename, or a nested namespace renames it away.
class MountWatch {
 public:
  MountWatch(sys::EventLoop& loop, const protocol::View& view, int mount_namespace, int mount_table,
             std::function<void(const std::string&)> warn);

 private:
  static bool is_watched(const protocol::MountStep& step);
  void check_later();
  void restore();

  sys::EventLoop& loop_;
  const protocol::View& view_;
  int mount_namespace_;
  std::function<void(const std::string&)> warn_;
  uint64_t fingerprint_ = 0;
  sys::Watch table_watch_;
  sys::Watch timer_;
};

}  // namespace hutch::supervisor
