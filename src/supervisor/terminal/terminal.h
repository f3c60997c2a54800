#pragma once

#include <memory>

#include "ipc/messages.h"
#include "supervisor/terminal/detach_key.h"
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
//
// Once it has left the caller, the outer end is nobody, or a stream to a viewer that minds its terminal's modes itself.
class Terminal {
 public:
  // Null if the caller has no terminal.
  static std::unique_ptr<Terminal> find(sys::EventLoop& loop, bool may_set_clipboard);

  Terminal(sys::EventLoop& loop, sys::Fd outer, uint8_t streams, bool may_set_clipboard);
  // One that begins with nobody at the outer end.
  Terminal(sys::EventLoop& loop, winsize size, bool may_set_clipboard);
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { restore(); }

  [[nodiscard]] const ipc::TerminalRequest& request() const { return request_; }

  void attach(sys::Fd master);
  void copy_size();
  void resize(winsize size);
  // It has one only if it has the keyboard and the screen to itself.
  void offer_prompt(char key, Prompt::Answer answer);
  // Likewise.
  void offer_paste(PasteKey::Handler handler);
  [[nodiscard]] Prompt* prompt() const { return prompt_.get(); }

  // `leave` is called when the user or a viewer's silence asks for it.
  void permit_leaving(char key, std::function<void(ipc::Released::Why)> leave);
  void leave_caller(std::string_view farewell);
  void show_to(sys::Fd stream, const ipc::ShowTerminal& viewer);
  // Closes the viewer's stream.
  ipc::Released withdraw();
  // A line of hutch's among the command's. False if it would not be seen.
  bool say(const std::string& text);

  // Takes the outer terminal if we are in its foreground, and otherwise looks again soon.
  void engage();

  // Shows the output that is waiting, and gives the outer terminal back as it was.
  void release(bool for_good = false);
  [[nodiscard]] std::string title() const { return screen_ ? screen_->title : ""; }
  std::string screen_text() { return screen_ ? screen_->text() : ""; }
  [[nodiscard]] Strings notes() const { return reader_.latest.notes; }

  // True once for each time that the user typed the suspend key.
  bool take_suspend_key() { return std::exchange(suspend_typed_, false); }

  std::function<void(std::string_view plain)> on_text;
  Clock::time_point last_output;
  Clock::time_point last_input;  // Of a key that went to the command.

 private:
  void restore();
  void follow_inner_modes();
  void pause_input();
  std::optional<std::string> read_from_caller();
  std::optional<std::string> read_from_viewer();
  void read_input();
  void pass_input(std::string input);
  void write_input();
  bool copy_output();
  ipc::ScreenNews show(const std::string& text);
  void set_notice(std::string text);
  void watch_output();
  void write_output(std::string_view text);
  void finish_output(int patience_ms);
  void close_outer();
  void force_redraw();
  [[nodiscard]] bool in_foreground() const;

  sys::EventLoop& loop_;
  sys::Fd outer_;
  sys::Fd master_;
  ipc::TerminalRequest request_;
  ipc::TerminalReader reader_;
  sys::TerminalInput typed_;
  KeyReader keys_;
  bool is_callers_ = false;
  bool shared_ = false;
  bool wants_raw_ = false;
  char suspend_key_ = '\x1a';
  bool suspend_typed_ = false;
  bool is_output_paused_ = false;
  std::optional<termios> saved_;
  std::string unsent_;
  std::string unwritten_;
  std::string notice_;
  winsize size_{};
  std::optional<KeptScreen> screen_;
  std::unique_ptr<Prompt> prompt_;
  std::optional<PasteKey> paste_key_;
  std::optional<DetachKey> detach_key_;
  std::function<void(ipc::Released::Why)> leave_;
  sys::Watch redraw_;
  sys::Watch held_key_;
  sys::Watch stall_;
  sys::Watch input_;
  sys::Watch output_;
};

}  // namespace hutch::supervisor
