#pragma once

#include "plan/plan.h"
#include "sys/event_loop.h"

namespace hutch::sandbox {

// Init's side of sudo in a machine. No process there can gain a privilege, so a child of init starts the command.
// A connection sends a Spawn with its working directory and its three streams, and is then that command's session.
class SudoService {
 public:
  SudoService(sys::EventLoop& loop, const plan::ProcessPlan& process);

 private:
  void admit() const;

  const plan::ProcessPlan& process_;
  sys::Fd listener_;
  sys::Watch watch_;
};

}  // namespace hutch::sandbox
