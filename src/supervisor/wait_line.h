#pragma once

#include "ipc/engine.h"

namespace hutch::supervisor {

// Shows a person that the engine is at work, once they have waited for a second. Only a terminal gets it, so that what
// a script reads never depends on the machine's speed. The line is erased with this object.
class WaitLine {
 public:
  explicit WaitLine(std::string title, bool quiet = false);
  WaitLine(const WaitLine&) = delete;
  WaitLine& operator=(const WaitLine&) = delete;
  ~WaitLine();

  [[nodiscard]] ipc::EngineMessage receive(const ipc::Engine& engine);
  // Each remark before it says how far the work has come.
  ipc::Outcome await_outcome(const ipc::Engine& engine);

 private:
  void draw();

  std::string title_;
  bool is_shown_;
  Clock::time_point began_ = Clock::now();
  std::string progress_;
  bool is_drawn_ = false;
};

}  // namespace hutch::supervisor
