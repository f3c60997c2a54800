#pragma once

#include <sys/ioctl.h>

#include <map>

#include "sys/process.h"

// A shell goes on only when the process that it started ends, and a sandbox ends with its supervisor. So on a terminal
// that process, the front, only stands in for the supervisor: it passes signals on, and stops and ends with it.
namespace hutch::supervisor {

// Returns the front's id, in a child of it that dies with it. Without a terminal for input and output, returns 0 in
// the same process. A second call does nothing new.
pid_t split_off_front();
// Ends the front, and takes this process out of its session.
void dismiss_front(pid_t front);

// Or a common size, if there is none.
winsize size_of_callers_terminal();

// SIGTSTP, not SIGSTOP: the kernel ignores it if no shell is there to resume us.
void stop_until_resumed(bool whole_job);

// The signals that are meant for a command. From here on, they wait instead of ending this process.
class CommandSignals {
 public:
  explicit CommandSignals(pid_t front);

  [[nodiscard]] int fd() const { return signals_.get(); }
  // One that is sent to the whole job also comes by way of the front, and counts once.
  std::optional<int> next();
  void forget_front() { front_ = 0; }

 private:
  struct Arrival {
    bool is_from_front = false;
    Clock::time_point time;
  };

  sys::Fd signals_;
  pid_t front_;
  std::map<int, Arrival> latest_;
};

}  // namespace hutch::supervisor
