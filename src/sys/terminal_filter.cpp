#include "sys/terminal_filter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "sys/format.h"

// The sequences are in ECMA-48, xterm's ctlseqs, and the protocols of kitty and iTerm2.
namespace hutch::sys {
namespace {

constexpr char escape = '\x1b';
constexpr std::string_view string_end = "\x1b\\";
constexpr std::string_view passthrough = "tmux;";

bool has_any(std::string_view text, std::string_view set) { return text.find_first_of(set) != std::string_view::npos; }
bool has_part(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// Nothing in it can end the string, or begin another.
std::string inert_body(std::string_view body) {
  std::string text;
  for (const char byte : as_utf8(body)) {
    const auto value = static_cast<unsigned char>(byte);
    if (value >= 0x80 && value <= 0x9F && text.ends_with('\xC2')) {
      text.pop_back();
    } else if (value >= 0x20 && value != 0x7F) {
      text += byte;
    }
  }
  return text;
}

bool is_question(std::string_view parameters, char command) {
  switch (command) {
    case 'c':
    case 'n':
    case 'x':
    case 'y':
    case 'w':
    case '|':
    case 'v':
      return true;
    case 't':  // Not those that push and pop the title.
      return !parameters.starts_with("22") && !parameters.starts_with("23");
    case 'p':
      return has_any(parameters, "$");
    case 'q':
      return has_any(parameters, ">");
    default:
      return command != 'h' && command != 'l' && has_any(parameters, "?$&");
  }
}

}  // namespace

std::string TerminalFilter::output(std::string_view bytes, bool may_ask) {
  may_ask_ = may_ask;
  shown_.reserve(bytes.size());
  for (const char byte : bytes) take(byte);
  return std::exchange(shown_, {});
}

void TerminalFilter::take(char byte) {
  constexpr size_t longest_csi = 1024;
  const auto value = static_cast<unsigned char>(byte);
  if (state_ == State::ground) {
    take_text(value);
  } else if (value == 0x18 || value == 0x1A) {
    state_ = State::ground;
  } else if (state_ == State::string || state_ == State::string_escape) {
    take_in_string(byte);
  } else if (value < 0x20 || value >= 0x80) {
    // A terminal carries out a control in the middle of a sequence, and goes on.
    if (value >= 0x80) state_ = State::ground;
    take_text(value);
  } else if (value != 0x7F && state_ == State::escape) {
    take_after_escape(byte);
  } else if (value != 0x7F) {
    if (body_.size() <= longest_csi) body_ += byte;
    if (value < 0x40) return;
    state_ = State::ground;
    if (body_.size() <= longest_csi) end_csi();
  }
}

// The controls from 0x80 to 0x9F begin sequences too, alone or as UTF-8.
void TerminalFilter::take_text(unsigned char byte) {
  const bool is_c1 = byte >= 0x80 && byte <= 0x9F;
  const bool was_held = std::exchange(holds_c1_lead_, byte == 0xC2);
  const bool continues = continuations_ > 0 && (byte & 0xC0) == 0x80;
  continuations_ = continues ? continuations_ - 1 : std::max(std::countl_one(byte) - 1, 0);
  if (was_held && continues && !is_c1) shown_ += '\xC2';
  if (byte == escape) {
    state_ = State::escape;
  } else if (!holds_c1_lead_ && !(is_c1 && (was_held || !continues)) && (byte != 0x05 || admits_question())) {
    shown_ += static_cast<char>(byte);
  }
}

void TerminalFilter::take_after_escape(char byte) {
  kind_ = byte;
  body_.clear();
  state_ = byte == '[' ? State::csi : has_any("]P_^X", {&byte, 1}) ? State::string : State::ground;
  if (state_ == State::ground && (byte != 'Z' || admits_question())) (shown_ += escape) += byte;
}

void TerminalFilter::take_in_string(char byte) {
  const bool is_passthrough = kind_ == 'P' && body_.starts_with(passthrough);
  if (std::exchange(state_, State::string) == State::string_escape) {
    if (byte == '\\' || !is_passthrough) {
      is_passthrough ? end_passthrough() : end_string(string_end);
      if (byte != '\\') state_ = State::escape, take(byte);
      return;
    }
    if (byte != escape && body_.size() <= longest_string) body_ += escape;
  } else if (byte == escape) {
    state_ = State::string_escape;
    return;
  } else if (byte == '\a' && kind_ == ']') {
    end_string("\a");
    return;
  }
  if (body_.size() <= longest_string) body_ += byte;
}

void TerminalFilter::end_csi() {
  const char command = body_.back();
  const std::string_view parameters = std::string_view(body_).substr(0, body_.size() - 1);
  const auto first = parse_number<int>(parameters.substr(0, parameters.find(';')));
  // These read what is on the screen or in the title, or hand it to a printer's command.
  if ((command == 'y' && has_any(parameters, "*")) || command == 'i' ||
      (command == 't' && (first == 20 || first == 21))) {
    unknown_.insert(format("CSI {}", command));
    return;
  }
  if (is_question(parameters, command) && !admits_question()) return;
  if (parameters.starts_with('?') && (command == 'h' || command == 'l')) {
    for (const auto& text : split(parameters.substr(1), ';')) {
      const int mode = parse_number<int>(text).value_or(0);
      if (std::ranges::count(std::array{9, 1000, 1001, 1002, 1003, 1004, 2031, 2048}, mode) == 0) continue;
      was_asked_ = true;
      command == 'h' ? static_cast<void>(reports_.insert(mode)) : static_cast<void>(reports_.erase(mode));
    }
  }
  if (command == 'u' && parameters.starts_with('>')) keyboard_levels_ = std::min(keyboard_levels_ + 1, 64);
  if (command == 'u' && parameters.starts_with('<'))
    keyboard_levels_ -= std::clamp(parse_number<int>(parameters.substr(1)).value_or(1), 0, keyboard_levels_);
  (shown_ += "\x1b[") += body_;
}

void TerminalFilter::end_string(std::string_view terminator) {
  state_ = State::ground;
  const bool is_too_long = body_.size() > longest_string;
  const std::string body = inert_body(std::exchange(body_, {}));
  if (is_too_long) unknown_.insert("one of over 32 MiB");
  if (is_too_long || body.empty() || !(kind_ == ']' ? admits_command(body) : admits_other(body))) return;
  (((shown_ += escape) += kind_) += body) += terminator;
}

// tmux gives what is in it to the terminal beyond, with each escape halved.
void TerminalFilter::end_passthrough() {
  state_ = State::ground;
  TerminalFilter inner(may_set_clipboard_);
  inner.depth_ = depth_ + 1;
  const std::string body = std::exchange(body_, {});
  const std::string passed =
      depth_ < 2 ? inner.output(std::string_view(body).substr(passthrough.size()), may_ask_) : "";
  was_asked_ |= inner.was_asked_;
  tried_to_set_ |= inner.tried_to_set_;
  tried_to_read_ |= inner.tried_to_read_;
  if (unknown_.size() < 8) unknown_.merge(inner.unknown_);
  if (passed.empty()) return;
  (shown_ += "\x1bP") += passthrough;
  for (const char byte : passed) shown_.append(byte == escape ? 2 : 1, byte);
  shown_ += string_end;
}

bool TerminalFilter::admits_command(std::string_view body) {
  const std::string_view name = body.substr(0, body.find(';'));
  const std::string_view rest = body.substr(std::min(name.size() + 1, body.size()));
  const int number = parse_number<int>(name).value_or(-1);
  if (number == 52 || number == 5522) return admits_clipboard(body);
  // Titles, the folder, links, notifications, the pointer, the size of text, and the marks of shells and tabs.
  if (std::ranges::count(std::array{0, 1, 2, 7, 8, 9, 66, 133, 633, 777, 3008, 21337}, number) > 0) return true;
  // Colours, kitty's notifications, and a program's status.
  if ((number >= 4 && number <= 22) || number == 99 || number == 7501 || (number >= 104 && number <= 119))
    return !(has_any(rest, "?") || number == 99) || admits_question();
  if (number == 1337) {
    const std::string_view verb = rest.substr(0, rest.find('='));
    const std::string_view options = rest.substr(0, rest.find(':'));
    // Without `inline`, it is a download to the user's disk.
    if (is_one_of(verb, {"File", "MultipartFile"}) && has_part(options, "inline=1") &&
        options.find("inline=") == options.rfind("inline="))
      return true;
    if (is_one_of(verb, {"FilePart", "FileEnd", "SetMark", "CursorShape", "CurrentDir", "RemoteHost"})) return true;
    if (is_one_of(verb, {"ReportCellSize", "Capabilities"})) return admits_question();
  }
  if (unknown_.size() < 8) unknown_.insert(number < 0 ? "OSC" : format("OSC {}", number));
  return false;
}

bool TerminalFilter::admits_clipboard(std::string_view body) {
  const std::string_view data = body.substr(body.rfind(';') + 1);
  const bool sets = body.starts_with("52;") && std::ranges::count(body, ';') == 2 && !has_any(body, "?") &&
                    std::ranges::all_of(data, [](unsigned char c) {
                      return std::isalnum(c) != 0 || c == '+' || c == '/' || c == '=' || c == '!';
                    });
  if (sets && may_set_clipboard_) return true;
  (sets ? tried_to_set_ : tried_to_read_) = true;
  return false;
}

bool TerminalFilter::admits_other(std::string_view body) {
  if (kind_ == 'P') {
    if (body.starts_with("$q") || body.starts_with("+q")) return admits_question();
    // Sixel images, and the older way to hold back a redraw.
    if (body.substr(std::min(body.find_first_not_of("0123456789;"), body.size())).starts_with('q')) return true;
    if (body == "zz") return true;  // Vim's test that unknown strings don't show.
    if (body == "=1s" || body == "=2s") return true;
  }
  if (kind_ == '_' && body.starts_with('G')) {
    // Kitty's images, but none that the terminal would read from a file of the host's.
    const Strings keys = split(body.substr(1, body.find(';') - 1), ',');
    if (std::ranges::none_of(keys, [](const auto& key) { return has_part(key, "t=") && key != "t=d"; }))
      return contains(keys, "q=2") || admits_question();
    if (contains(keys, "a=q")) return false;  // It only asks whether that works.
  }
  if (unknown_.size() < 8) unknown_.insert(kind_ == 'P' ? "DCS" : kind_ == '_' ? "APC" : "PM");
  return false;
}

std::string TerminalFilter::end_reports() {
  std::string text;
  for (const int mode : std::exchange(reports_, {})) text += format("\x1b[?{}l", mode);
  if (keyboard_levels_ > 0) text += format("\x1b[<{}u", std::exchange(keyboard_levels_, 0));
  return text;
}

Strings TerminalFilter::notes() const {
  Strings lines;
  if (tried_to_set_) lines.emplace_back("the command tried to set your clipboard; to permit that: --clipboard");
  if (tried_to_read_)
    lines.emplace_back("the command tried to read your clipboard, which no sandbox may; paste the text instead");
  if (state_ == State::string && !body_.empty()) {
    lines.emplace_back(
        "the command's last output was not shown, since it is within an escape sequence that never ended");
  }
  if (!unknown_.empty()) {
    lines.push_back(format("your terminal did not get some escape sequences ({}), since they can do more than draw",
                           listed(Strings(unknown_.begin(), unknown_.end()))));
  }
  return lines;
}

}  // namespace hutch::sys
