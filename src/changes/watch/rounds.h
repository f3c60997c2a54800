#pragma once

#include <map>

#include "sys/event_loop.h"
#include "sys/files.h"

namespace hutch::changes {

// Calls a function soon after a watched folder has changed, and now and then in any case.
class Rounds {
 public:
  Rounds(sys::EventLoop& loop, std::function<void()> round);

  // Lasts until the next round. Call it before looking at the folder. Outside a round, it brings one on.
  void watch(int directory);
  void stop();

 private:
  void run();

  sys::EventLoop& loop_;
  std::function<void()> round_;
  bool is_running_ = false;
  bool has_all_ = true;
  bool is_due_ = true;
  std::map<std::pair<dev_t, ino_t>, sys::Fd> watched_;
  sys::Fd signals_;
  sys::Watch news_;
  sys::Watch timer_;
};

}  // namespace hutch::changes
