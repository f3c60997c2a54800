#include "supervisor/terminal/key_reader.h"

namespace hutch::supervisor {

void KeyReader::begin_input() {
  // A lone Escape key begins no sequence.
  const auto pause = Clock::now() - last_input_;
  last_input_ = Clock::now();
  if (pause > std::chrono::seconds(1) || (pause > Milliseconds(50) && text() == "\x1b")) parser_.reset();
  if (pause > std::chrono::seconds(1)) is_in_paste_ = false;
}

KeyReader::Read KeyReader::feed(char byte) {
  const auto token = parser_.feed(byte);
  if (token == sys::EscapeParser::Token::none) return {};
  if (sys::is_one_of(text(), {"\x1b[200~", "\x1b[201~"})) is_in_paste_ = text() == "\x1b[200~";
  return {token, is_in_paste_ ? std::nullopt : sys::key_of(token, text())};
}

}  // namespace hutch::supervisor
