#pragma once

#include <array>
#include <map>
#include <vector>

#include "sys/text.h"

namespace hutch::reader {

// What a command has asked of its terminal beyond drawing: how to report keys, the mouse and pastes, and the cursor's
// looks. Another terminal can be put in the same state, and taken out of it.
class TerminalModes {
 public:
  void follow_private(int mode, bool is_set);
  // Both ignore a sequence that sets no such mode.
  void follow_csi(std::string_view parameters, char command, bool is_alternate);
  void follow_escape(std::string_view sequence);

  [[nodiscard]] bool has(int mode) const { return private_.at(mode); }
  // True if text would not come out as it is written.
  [[nodiscard]] bool alters_text() const { return inserts_ || is_shifted_ || character_sets_[0] != 'B'; }
  [[nodiscard]] std::string text_modes() const;

  // Each of the two screens has its own modes for keys.
  [[nodiscard]] std::string enter_keys(bool is_alternate) const;
  [[nodiscard]] std::string leave_keys(bool is_alternate) const;
  [[nodiscard]] std::string enter() const { return changes(true); }
  [[nodiscard]] std::string leave() const { return changes(false); }

 private:
  static std::map<int, bool> usual_private();
  [[nodiscard]] std::string changes(bool enters) const;
  static void follow_keys(std::string_view parameters, std::vector<int>& levels);

  std::map<int, bool> private_ = usual_private();
  std::array<std::vector<int>, 2> key_levels_{std::vector{0}, std::vector{0}};  // Kitty's stacks of flags.
  int other_keys_ = 0;
  int cursor_shape_ = 0;
  std::array<char, 2> character_sets_{'B', 'B'};
  bool is_shifted_ = false;
  bool has_keypad_ = false;
  bool inserts_ = false;
};

}  // namespace hutch::reader
