#pragma once

#include <memory>

#include "ipc/messages.h"
#include "supervisor/terminal/paste_key.h"
#include "supervisor/terminal/prompt.h"
#include "sys/event_loop.h"
#include "sys/terminal_input.h"

namespace hutch::supervisor {

// Connects the caller's terminal to the command's private one, which is all that the command gets.
//
// If stdin and stdout are both the terminal, the outer one is raw throughout. Otherwise others may
// be using it, as in `hutch run ... | less`, so it is left alone and does the line editing until
// the command changes its own terminal's modes.
class Terminal {
 public:
  // Null if the caller has no terminal.
  static std::unique_ptr<Terminal> find(sys::EventLoop& loop, bool may_set_clipboard);

  Terminal(sys::EventLoop& loop, sys::Fd outer, uint8_t streams, bool may_set_clipboard);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { restore(); }

  [[nodiscard]] const ipc::TerminalRequest& request() const { return request_; }

  void attach(sys::Fd master);
  void copy_size();
  // It has one only if it has the keyboard and the screen to itself.
  void offer_prompt(char key, Prompt::Answer answer);
  // Likewise.
  void offer_paste(PasteKey::Handler handler);
  [[nodiscard]] Prompt* prompt() const { return prompt_.get(); }

  // Takes the outer terminal if we are in its foreground, and otherwise looks again soon.
  void engage();

  // Shows the output that is waiting, and gives the outer terminal back as it was.
  void release(bool for_good = false);
  [[nodiscard]] Strings notes() const { return reader_.latest.notes; }

  // True once for each time that the user typed the suspend key.
  bool take_suspend_key() { return std::exchange(suspend_typed_, false); }

 private:
  void restore();
  void follow_inner_modes();
  void pause_input();
  void read_input();
  void write_input();
  bool copy_output();
  void watch_output();
  void write_output(std::string_view text) const;
  void force_redraw();
  [[nodiscard]] bool in_foreground() const;

  sys::EventLoop& loop_;
  sys::Fd outer_;
  sys::Fd master_;
  ipc::TerminalRequest request_;
  ipc::TerminalReader reader_;
  sys::TerminalInput typed_;
  bool shared_;
  bool wants_raw_;
  bool suspend_typed_ = false;
  std::optional<termios> saved_;
  std::string unsent_;
  winsize size_{};
  std::unique_ptr<Prompt> prompt_;
  std::optional<PasteKey> paste_key_;
  sys::Watch redraw_;
  sys::Watch input_;
  sys::Watch output_;
};

}  // namespace hutch::supervisor
