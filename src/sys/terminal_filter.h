#pragma once

#include <cstdint>
#include <set>
#include <utility>

#include "sys/text.h"

namespace hutch::sys {

// Stands between a command and the user's terminal. A sequence passes only once it is whole and known, and is written
// anew, so that no terminal can read it in another way than this does.
class TerminalFilter {
 public:
  static constexpr size_t longest_string = size_t{32} << 20;

  explicit TerminalFilter(bool may_set_clipboard = false) : may_set_clipboard_(may_set_clipboard) {}

  // What to show of the command's output. Without `may_ask`, replies would go to another program, so no question
  // passes.
  std::string output(std::string_view bytes, bool may_ask = true);

  // Turns off the reports of the mouse, focus and keys that the command has left on.
  std::string end_reports();
  // True if the terminal may have something to reply to what has passed since this was last called.
  bool take_was_asked() { return std::exchange(was_asked_, false); }

  // What it has held back, for the user.
  [[nodiscard]] Strings notes() const;

 private:
  enum class State : uint8_t { ground, escape, csi, string, string_escape };

  void take(char byte);
  void take_text(unsigned char byte);
  void take_after_escape(char byte);
  void take_in_string(char byte);
  void end_csi();
  void end_string(std::string_view terminator);
  void end_passthrough();
  bool admits_command(std::string_view body);
  bool admits_clipboard(std::string_view body);
  bool admits_other(std::string_view body);
  bool admits_question() { return was_asked_ |= may_ask_, may_ask_; }

  bool may_set_clipboard_;
  bool may_ask_ = true;
  bool was_asked_ = false;
  int depth_ = 0;  // Of tmux's passthrough.
  State state_ = State::ground;
  std::string shown_;
  char kind_ = 0;  // What came after the escape that began the string.
  std::string body_;
  int continuations_ = 0;  // Still to come of a UTF-8 character.
  bool holds_c1_lead_ = false;
  std::set<int> reports_;
  int keyboard_levels_ = 0;
  bool tried_to_set_ = false;
  bool tried_to_read_ = false;
  std::set<std::string> unknown_;
};

}  // namespace hutch::sys
