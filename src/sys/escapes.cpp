#include "sys/escapes.h"

#include <bit>
#include <cctype>

#include "sys/text.h"

namespace hutch::sys {
namespace {

constexpr unsigned char escape_byte = 0x1B;

}  // namespace

EscapeParser::Token EscapeParser::begin(unsigned char byte) {
  text_.assign(1, static_cast<char>(byte));
  character_bytes_ = std::countl_one(byte);
  state_ = byte == escape_byte                              ? State::escape
           : character_bytes_ >= 2 && character_bytes_ <= 4 ? State::character
                                                            : State::ground;
  if (state_ != State::ground) return Token::none;
  return byte < 0x20 ? Token::control : Token::character;
}

EscapeParser::Token EscapeParser::feed(char byte) {
  constexpr size_t most_kept = 4096;
  const auto value = static_cast<unsigned char>(byte);
  const bool is_in_string = state_ == State::string || state_ == State::string_escape;
  const bool is_cancelled = value == 0x18 || value == 0x1A || (!is_in_string && value < 0x20);
  if (state_ == State::ground || is_cancelled || (state_ == State::character && (value & 0xC0) != 0x80))
    return begin(value);
  if (state_ == State::string_escape && byte != '\\') {
    begin(escape_byte);
    return feed(byte);
  }
  if (text_.size() < most_kept) text_ += byte;
  switch (state_) {
    case State::character:
      return text_.size() == character_bytes_ ? end(Token::character) : Token::none;
    case State::escape:
      if (text_.size() == 2 && byte == '[') state_ = State::csi;
      if (text_.size() == 2 && std::string_view("]P_^X").find(byte) != std::string_view::npos) state_ = State::string;
      return state_ == State::escape && value >= 0x30 ? end(Token::escape) : Token::none;
    case State::csi:
      return value >= 0x40 ? end(Token::csi) : Token::none;
    case State::string:
      if (value == escape_byte) state_ = State::string_escape;
      return byte == '\a' && text_[1] == ']' ? end(Token::string) : Token::none;
    default:
      return end(Token::string);
  }
}

std::optional<TypedKey> key_of(EscapeParser::Token token, const std::string& text) {
  using Token = EscapeParser::Token;
  if (token == Token::control)
    return TypedKey{.code = static_cast<char32_t>(std::tolower(text[0] + 0x40)), .has_ctrl = true};
  if (token == Token::character)
    return TypedKey{.code = static_cast<char32_t>(std::tolower(static_cast<unsigned char>(text[0])))};
  if (token != Token::csi) return std::nullopt;
  // CSI CODE ; MODIFIERS : EVENT u, or CSI 27 ; MODIFIERS ; CODE ~
  const Strings fields = split(std::string_view(text).substr(2, text.size() - 3), ';');
  const bool is_xterms = text.back() == '~' && fields.size() == 3 && fields[0] == "27";
  if (!is_xterms && (text.back() != 'u' || fields.empty())) return std::nullopt;
  const auto number_in = [](const std::string& field) {
    return parse_number<unsigned>(field.substr(0, field.find(':')));
  };
  const auto code = number_in(fields[is_xterms ? 2 : 0]);
  const std::string modifiers = fields.size() > 1 ? fields[1] : "1";
  constexpr unsigned ctrl = 4;
  constexpr unsigned locks_and_shift = 64 + 128 + 1;
  const unsigned held = (number_in(modifiers).value_or(1) - 1) & ~locks_and_shift;
  if (!code || (held != 0 && held != ctrl)) return std::nullopt;
  return TypedKey{.code = *code,
                  .has_ctrl = held == ctrl,
                  .is_press = modifiers.find(':') == std::string::npos || modifiers.ends_with(":1")};
}

}  // namespace hutch::sys
