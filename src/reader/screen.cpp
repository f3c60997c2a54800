#include "reader/screen.h"

#include "sys/format.h"
#include "sys/text.h"

namespace hutch::reader {

void Screen::follow(std::string_view output) {
  using enum sys::EscapeParser::Token;
  for (const char byte : output) {
    const auto token = parser_.feed(byte);
    const std::string& text = parser_.text();
    if (token == csi) {
      follow_csi(text);
    } else if (token == string) {
      if (text.starts_with("\x1b]0;") || text.starts_with("\x1b]2;")) title_ = text;
      if (text.starts_with("\x1b]8;")) journal(text);  // A link.
    } else if (text ==
                   "\x1b"
                   "c" &&
               token == escape) {
      *this = {};
    } else if (token != none && is_alternate_ && text != "\a" && text != "\x05" && text != "\x1bZ") {
      journal(text);
    }
  }
}

// Only what draws is kept. A question would get a second answer.
void Screen::follow_csi(const std::string& sequence) {
  constexpr size_t longest_style = 512;
  const char command = sequence.back();
  const std::string_view parameters = std::string_view(sequence).substr(2, sequence.size() - 3);
  if (parameters.starts_with('?') && (command == 'h' || command == 'l')) {
    follow_modes(sequence);
    return;
  }
  if (parameters.find_first_not_of("0123456789;:") != std::string_view::npos ||
      std::string_view("@ABCDEFGHIJKLMPSTXZ`abdefhlmrsu").find(command) == std::string_view::npos)
    return;
  if (command == 'r') margins_ = sequence;
  if (command == 'H' || command == 'f') position_ = sequence;
  if (command == 'm') {
    if (parameters.empty() || parameters == "0" || parameters.starts_with("0;") || style_.size() > longest_style)
      style_.clear();
    style_ += sequence;
  }
  const bool is_at_home = sys::is_one_of(position_, {"\x1b[H", "\x1b[1;1H"}) && journal_.ends_with(position_);
  if (command == 'J' && (parameters == "2" || (is_at_home && sys::is_one_of(parameters, {"", "0"})))) restart_journal();
  journal(sequence);
}

void Screen::follow_modes(const std::string& sequence) {
  const bool is_set = sequence.back() == 'h';
  for (const auto& text : sys::split(std::string_view(sequence).substr(3, sequence.size() - 4), ';')) {
    const int mode = sys::parse_number<int>(text).value_or(0);
    if (modes_.contains(mode)) {
      modes_[mode] = is_set;
      if (mode != 25) journal(sys::format("\x1b[?{}{}", mode, sequence.back()));
    } else if ((mode == 47 || mode == 1047 || mode == 1049) && std::exchange(is_alternate_, is_set) != is_set) {
      position_.clear();
      restart_journal();
    }
  }
}

void Screen::restart_journal() {
  journal_ = margins_ + (modes_[7] ? "" : "\x1b[?7l") + style_ + position_;
  is_stale_ = false;
}

void Screen::journal(const std::string& token) {
  constexpr size_t most_bytes = size_t{2} << 20;
  if (!is_alternate_ || is_stale_) return;
  journal_ += token;
  if (journal_.size() <= most_bytes) return;
  std::string().swap(journal_);
  is_stale_ = true;
}

std::string Screen::cover() const {
  // Ends a sequence and a synchronized update, either of which would keep the prompt from showing.
  return sys::format("\x18\x1b\\\x1b[?2026l{}\x1b[r\x1b[?6l\x1b[?7h\x1b[0m\x1b(B\x0f\x1b[?25l",
                     is_alternate_ ? "" : "\x1b[?1049h");
}

std::string Screen::uncover() const {
  std::string text = "\x1b[0m\x1b[H\x1b[2J";
  // Leaving the alternate screen also puts the cursor back, which setting the margins moves.
  text += is_alternate_ ? (is_stale_ ? margins_ : journal_) : margins_ + "\x1b[?1049l";
  for (const int mode : {7, 25}) text += sys::format("\x1b[?{}{}", mode, modes_.at(mode) ? 'h' : 'l');
  return text + (parser_.is_between_tokens() ? "" : parser_.text());
}

}  // namespace hutch::reader
