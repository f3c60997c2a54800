#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The grammar of what goes to and comes from a terminal, by ECMA-48 and xterm.
namespace hutch::sys {

// Cuts a stream into characters, controls and escape sequences.
class EscapeParser {
 public:
  enum class Token : uint8_t { none, character, control, escape, csi, string };

  // Anything but `none` says that `text` is now whole.
  Token feed(char byte);
  // The token so far. Only its first kilobytes are kept.
  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] bool is_between_tokens() const { return state_ == State::ground; }
  void reset() { state_ = State::ground; }

 private:
  enum class State : uint8_t { ground, character, escape, csi, string, string_escape };

  Token begin(unsigned char byte);
  Token end(Token token) {
    state_ = State::ground;
    return token;
  }

  State state_ = State::ground;
  std::string text_;
  size_t character_bytes_ = 0;
};

struct TypedKey {
  char32_t code = 0;  // A letter is in lower case.
  bool has_ctrl = false;
  bool is_press = true;
};

// Also in kitty's and xterm's encodings, which agents turn on.
std::optional<TypedKey> key_of(EscapeParser::Token token, const std::string& text);

}  // namespace hutch::sys
