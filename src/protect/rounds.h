#pragma once

#include "sys/event_loop.h"

namespace hutch::protect {

// Calls a function soon after a watched folder has changed, and now and then in any case.
class Rounds {
 public:
  Rounds(sys::EventLoop& loop, std::function<void()> round);

  // Lasts until the next round. Call it before looking at the folder.
  void watch(int directory);
  void stop();

 private:
  void run();

  sys::EventLoop& loop_;
  std::function<void()> round_;
  bool is_running_ = false;
  bool has_all_ = true;
  std::vector<sys::Fd> watched_;
  sys::Fd signals_;
  sys::Watch news_;
  sys::Watch timer_;
};

}  // namespace hutch::protect
