#pragma once

#include <array>
#include <functional>

#include "ipc/channel.h"

namespace hutch::ipc {

// One command in a sandbox, as its client sees it. Destroying the session kills a running command.
class Session {
 public:
  // Asks init to start the command and returns at once. `streams` become its descriptors 0 to 2.
  Session(const SpawnChannel& spawner, const Spawn& request, const std::array<int, 3>& streams);

  // In two steps, for a channel that others hold too. The command's end stays in it, for whoever takes over.
  explicit Session(SessionChannel shared) : channel_(std::move(shared)), is_shared_(true) {}
  static void start(const SpawnChannel& spawner, const Spawn& request, const std::array<int, 3>& streams,
                    int other_end);

  // Readable when `advance` will not block.
  [[nodiscard]] int fd() const { return channel_.fd(); }

  // Waits for the next news, records it below, and returns true if the command was suspended.
  bool advance();
  void await_start();
  void signal(int number) const { channel_.send(Signal{number}); }

  [[nodiscard]] bool finished() const { return wait_status.has_value(); }

  int pid = 0;       // Inside the sandbox; also the process group.
  sys::Fd terminal;  // The master of the command's terminal.
  std::optional<int> wait_status;
  bool is_timed_out = false;  // The sandbox's time was up before the command ended.
  std::string start_error;
  Strings warnings;

 private:
  SessionChannel channel_;
  bool is_shared_ = false;
};

}  // namespace hutch::ipc
