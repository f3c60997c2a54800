#pragma once

#include "ipc/messages.h"
#include "ipc/watch_messages.h"
#include "planner/live/learned_profile.h"
#include "sys/fd.h"

namespace hutch::supervisor {

// Collects what a command lacked, and writes the profile that --learn asked for.
class Learning {
 public:
  explicit Learning(sys::Fd file) : file_(std::move(file)) {}

  void note(const ipc::Missed& missed);
  // Returns what to tell the user.
  std::string finish(const plan::Plan& plan, const plan::Report& report, const Strings& command,
                     const config::Caller& caller) const;

 private:
  sys::Fd file_;
  planner::MissedPaths paths_;
  bool is_full_ = false;
};

}  // namespace hutch::supervisor
