#pragma once

#include "ipc/messages.h"
#include "ipc/plea.h"
#include "sys/process.h"

namespace hutch::supervisor {

// Judges what the command is about, for `hutch status`. The command can make all of these signs say anything, so
// nothing else may depend on them.
class Activity {
 public:
  struct Signs {
    bool has_terminal = false;
    std::string title;
    std::string first_screen;  // Until the first turn.
    Clock::time_point output;
    Clock::time_point input;
  };

  // From an agent's hook.
  void hear(const ipc::Plea& plea, Clock::time_point now = Clock::now());
  void note_traffic(Clock::time_point now = Clock::now()) { traffic_ = now; }

  [[nodiscard]] ipc::Standing::Work judge(const Signs& signs, Clock::time_point now = Clock::now()) const;

  uint32_t turn_marks = 0;

 private:
  ipc::Turn turn_ = ipc::Turn::unknown;
  Clock::time_point turned_;
  std::optional<Clock::time_point> dialog_;
  Clock::time_point traffic_;
};

}  // namespace hutch::supervisor
