#pragma once

#include "ipc/channel.h"
#include "ipc/engine.h"
#include "ipc/watch_messages.h"
#include "plan/plan.h"
#include "sys/call_trap.h"
#include "sys/event_loop.h"

namespace hutch::mounts {

// The process that answers a sandbox's trapped calls. It starts at the first one. It is not the
// mount watch, which a command must not be able to keep busy.
class FileHelper {
 public:
  // All but the listener must last until `stop`.
  FileHelper(sys::EventLoop& loop, const plan::Plan* const& plan, sys::Fd listener, const ipc::SpawnChannel& spawner,
             const sys::Fd& mount_namespace, const sys::Fd& copies);

  // Returns once the files look as they should at the start.
  void start();
  void stop();

  std::function<void(const ipc::Missed&)> on_missed;

 private:
  void hear_first_call();
  // True for the news that it is ready.
  bool hear_helper();

  sys::EventLoop& loop_;
  const plan::Plan* const& plan_;
  sys::CallTrap trap_;
  const ipc::SpawnChannel& spawner_;
  const sys::Fd& mount_namespace_;
  const sys::Fd& copies_;
  ipc::HelperChannel channel_;
  std::optional<ipc::Engine> process_;
  sys::Watch watch_;
};

}  // namespace hutch::mounts
