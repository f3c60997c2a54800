#pragma once

#include <unordered_set>

#include "ipc/channel.h"
#include "ipc/watch_messages.h"
#include "sys/call_trap.h"
#include "sys/files.h"

namespace hutch::mounts {

// For --learn: tells the supervisor of each path that a call is about to find missing, hidden or read-only.
class MissedCalls {
 public:
  // Make it before this process joins the sandbox, and use it afterwards.
  MissedCalls(const ipc::AnswerCalls& plan, const ipc::HelperChannel& supervisor);

  void note(const sys::TrappedCall& call, const sys::CallTrap& trap);

 private:
  void judge(const std::string& path, bool writes, bool creates) const;

  const ipc::HelperChannel& supervisor_;
  sys::Fd proc_;
  sys::Paths hidden_;
  std::unordered_set<std::string> seen_;
};

}  // namespace hutch::mounts
