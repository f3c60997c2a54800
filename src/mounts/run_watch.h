#pragma once

#include "ipc/engine.h"
#include "ipc/watch_messages.h"
#include "sys/event_loop.h"

namespace hutch::mounts {

// The supervisor's hold on an engine that watches a run. The engine outlives a supervisor that is killed.
class RunWatch {
 public:
  // What the engine needs of the sandbox. Any may be -1.
  struct Handles {
    int init = -1;
    int covers = -1;
    int copies = -1;
    int config_folder = -1;
    int root = -1;
    int mount_namespace = -1;
  };

  // A late one costs a run of a few milliseconds next to nothing.
  RunWatch(sys::EventLoop& loop, ipc::WatchRun run, bool starts_late);

  void start() { engine_ = ipc::Engine::after(Milliseconds(is_late ? 10 : 0)); }

  // Unless it starts late, this returns once the copies are filled.
  void begin(const Handles& handles);

  // After teardown.
  ipc::Reviewed review();
  void dismiss() const { engine_->kill(); }

  const ipc::WatchRun orders;
  const bool is_late;
  std::function<void(const std::string&)> on_notice;

 private:
  void send_orders(const Handles& handles, bool has_ended);
  // Throws if the engine has failed or died.
  ipc::WatchMessage hear();

  sys::EventLoop& loop_;
  std::optional<ipc::Engine> engine_;
  ipc::WatchChannel channel_;
  sys::Watch news_;
};

}  // namespace hutch::mounts
