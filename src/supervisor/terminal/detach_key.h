#pragma once

#include "supervisor/terminal/key_reader.h"

namespace hutch::supervisor {

// Notices hutch's key and then `d`. Like the other keys, they count only outside any sequence or paste.
class DetachKey {
 public:
  // How long the key is kept from the command, in case a `d` follows.
  static constexpr Milliseconds patience{1000};

  explicit DetachKey(char key) : key_(key) {}

  // Returns what goes on, which ends where the user detached. A key that opens the prompt is not held back.
  std::string filter_input(std::string_view input, bool opens_prompt);
  bool take_was_typed() { return std::exchange(was_typed_, false); }

  [[nodiscard]] bool is_holding() const { return !held_.empty(); }
  std::string give_up();

 private:
  char key_;
  KeyReader keys_;
  std::string held_;
  bool is_armed_ = false;
  bool was_typed_ = false;
};

}  // namespace hutch::supervisor
