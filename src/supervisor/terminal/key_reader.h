#pragma once

#include "sys/escapes.h"
#include "sys/process.h"

namespace hutch::supervisor {

// Tells the keys that the user types from the rest of a terminal's input: its replies, the mouse, and pasted text.
class KeyReader {
 public:
  struct Read {
    sys::EscapeParser::Token token = sys::EscapeParser::Token::none;
    std::optional<sys::TypedKey> key;
  };

  // Before the bytes of each read.
  void begin_input();
  Read feed(char byte);

  [[nodiscard]] const std::string& text() const { return parser_.text(); }
  [[nodiscard]] bool is_at_rest() const { return parser_.is_between_tokens() && !is_in_paste_; }

 private:
  sys::EscapeParser parser_;
  Clock::time_point last_input_;
  bool is_in_paste_ = false;
};

}  // namespace hutch::supervisor
