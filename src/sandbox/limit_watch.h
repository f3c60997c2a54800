#pragma once

#include "ipc/channel.h"
#include "sys/event_loop.h"

namespace hutch::sandbox {

// Says once, of each limit, that the run has met it. The kernel keeps no count of the calls that an rlimit or a full
// tmpfs has refused, so this looks now and then.
class LimitWatch {
 public:
  LimitWatch(sys::EventLoop& loop, const plan::Limits& limits, const ipc::InitChannel& supervisor);

  void look();

 private:
  void look_later();
  [[nodiscard]] bool is_near_process_limit() const;

  sys::EventLoop& loop_;
  const ipc::InitChannel& supervisor_;
  uint64_t pids_;  // 0 once there is nothing more to say, as the folders are dropped.
  sys::Paths folders_;
  sys::Watch timer_;
};

}  // namespace hutch::sandbox
