#pragma once

#include "ipc/channel.h"
#include "supervisor/terminal/terminal.h"

namespace hutch::supervisor {

// What a run needs so that it can go on without the terminal that it began on.
struct Detaching {
  std::string name;
  char key = ']';
  std::optional<winsize> own_terminal;  // If it begins that way.
  std::function<void(std::string_view plain)> on_text;
  std::function<void(bool is_attached)> on_change;
};

// Decides who sees the command's terminal: the caller, then nobody or one `hutch attach` at a time.
class Attachments {
 public:
  using Why = ipc::Released::Why;

  Attachments(sys::EventLoop& loop, Terminal& terminal, Detaching ways, pid_t front);

  void show_to(const ipc::ShowTerminal& wanted, sys::Fd stream, ipc::ViewerChannel viewer);
  // The terminal is not used again after `ended`.
  void let_go(Why why);

  [[nodiscard]] bool has_left_caller() const { return front_ == 0; }
  // Once the caller is left. What can't be shown now is kept until a viewer leaves.
  void say(const std::string& text);

 private:
  void leave_caller(Why why);
  void hear_viewer();

  sys::EventLoop& loop_;
  Terminal& terminal_;
  Detaching ways_;
  pid_t front_;
  ipc::ViewerChannel viewer_;
  sys::Watch viewer_watch_;
  Strings unheard_;
  bool has_ended_ = false;
};

// For the user, who has just lost sight of that sandbox.
std::string describe_release(ipc::Released::Why why, const std::string& name);

}  // namespace hutch::supervisor
