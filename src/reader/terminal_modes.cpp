#include "reader/terminal_modes.h"

#include <algorithm>

#include "sys/format.h"

// The sequences are in xterm's ctlseqs, and kitty's protocol for the keyboard.
namespace hutch::reader {
namespace {

int leading_number(std::string_view text, int otherwise = 0) {
  return std::clamp(sys::parse_number<int>(text.substr(0, text.find_first_of("; "))).value_or(otherwise), 0, 255);
}

}  // namespace

std::map<int, bool> TerminalModes::usual_private() {
  std::map<int, bool> modes{{7, true}, {25, true}};  // Wrapping, and the cursor.
  for (const int mode : {1, 6, 9, 12, 1000, 1002, 1003, 1004, 1005, 1006, 1007, 1015, 1016, 2004, 2027, 2031, 2048})
    modes[mode] = false;
  return modes;
}

void TerminalModes::follow_private(int mode, bool is_set) {
  if (const auto found = private_.find(mode); found != private_.end()) found->second = is_set;
}

void TerminalModes::follow_csi(std::string_view parameters, char command, bool is_alternate) {
  if (command == 'u' && !parameters.empty()) follow_keys(parameters, key_levels_.at(is_alternate ? 1 : 0));
  if (command == 'm' && (parameters == ">4" || parameters.starts_with(">4;")))
    other_keys_ = leading_number(parameters.substr(std::min<size_t>(3, parameters.size())));
  if (command == 'q' && parameters.ends_with(' ')) cursor_shape_ = leading_number(parameters);
  if ((command == 'h' || command == 'l') && parameters == "4") inserts_ = command == 'h';
}

void TerminalModes::follow_keys(std::string_view parameters, std::vector<int>& levels) {
  constexpr size_t most_levels = 16;
  const std::string_view rest = parameters.substr(1);
  if (parameters[0] == '>' && levels.size() < most_levels) levels.push_back(leading_number(rest));
  if (parameters[0] == '<') levels.resize(levels.size() - std::min<size_t>(leading_number(rest, 1), levels.size() - 1));
  if (parameters[0] != '=') return;
  const int flags = leading_number(rest);
  levels.back() = rest.ends_with(";2") ? levels.back() | flags : rest.ends_with(";3") ? levels.back() & ~flags : flags;
}

void TerminalModes::follow_escape(std::string_view sequence) {
  if (sequence == "\x1b=" || sequence == "\x1b>") has_keypad_ = sequence[1] == '=';
  if (sequence == "\x0e" || sequence == "\x0f") is_shifted_ = sequence == "\x0e";
  if (sequence.size() == 3 && (sequence[1] == '(' || sequence[1] == ')'))
    character_sets_.at(sequence[1] == '(' ? 0 : 1) = sequence[2] == '0' ? '0' : 'B';
}

std::string TerminalModes::text_modes() const {
  return sys::format("\x1b({}\x1b){}{}\x1b[4{}\x1b[?7{}\x1b[?25{}", character_sets_[0], character_sets_[1],
                     is_shifted_ ? '\x0e' : '\x0f', inserts_ ? 'h' : 'l', has(7) ? 'h' : 'l', has(25) ? 'h' : 'l');
}

std::string TerminalModes::enter_keys(bool is_alternate) const {
  const auto& levels = key_levels_.at(is_alternate ? 1 : 0);
  std::string text = levels[0] == 0 ? "" : sys::format("\x1b[={}u", levels[0]);
  for (size_t at = 1; at < levels.size(); ++at) text += sys::format("\x1b[>{}u", levels[at]);
  return text;
}

std::string TerminalModes::leave_keys(bool is_alternate) const {
  const auto& levels = key_levels_.at(is_alternate ? 1 : 0);
  return (levels.size() > 1 ? sys::format("\x1b[<{}u", levels.size() - 1) : "") + (levels[0] == 0 ? "" : "\x1b[=0u");
}

std::string TerminalModes::changes(bool enters) const {
  std::string text;
  for (const auto& [mode, is_usually_set] : usual_private()) {
    // The origin moves the cursor, so it is set together with that.
    if (mode != 6 && has(mode) != is_usually_set)
      text += sys::format("\x1b[?{}{}", mode, has(mode) == enters ? 'h' : 'l');
  }
  if (other_keys_ != 0) text += enters ? sys::format("\x1b[>4;{}m", other_keys_) : "\x1b[>4m";
  if (cursor_shape_ != 0) text += sys::format("\x1b[{} q", enters ? cursor_shape_ : 0);
  if (has_keypad_) text += enters ? "\x1b=" : "\x1b>";
  if (!enters && alters_text()) text += "\x1b(B\x0f\x1b[4l";
  return text;
}

}  // namespace hutch::reader
