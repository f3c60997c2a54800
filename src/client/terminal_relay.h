#pragma once

#include <termios.h>

#include <thread>

#include "sys/fd.h"
#include "sys/path.h"

namespace hutch::client {

// Joins this process's own terminal, which no other session can take, to a command's. It has a thread for that.
class TerminalRelay {
 public:
  // `ended` becomes readable, with a hang-up, when the command has ended.
  TerminalRelay(const sys::Path& hutch_executable, int own, int master, int ended);
  TerminalRelay(const TerminalRelay&) = delete;
  TerminalRelay& operator=(const TerminalRelay&) = delete;
  // Passes on the last output. The terminal has its modes back by then.
  ~TerminalRelay();

 private:
  void relay(const sys::Path& hutch_executable, int master, int ended) const;

  sys::Fd own_;
  sys::Pipe stop_ = sys::make_pipe();
  std::thread thread_;
};

}  // namespace hutch::client
