#pragma once

#include "sys/text.h"

// What a name, or the spelling of a value, says about whether it is a secret.
namespace hutch::settings {

// What stands where a secret was.
constexpr std::string_view mask = "withheld-by-hutch";

enum class Secrecy : uint8_t {
  harmless,  // Such as PORT or TOKEN_FILE.
  unknown,
  possible,  // Such as CACHE_KEY or SESSION_ID.
  certain,
};

// "apiKey", "API_KEY" and "--api-key" all give {"api", "key"}.
Strings words_of(std::string_view name);
Secrecy secrecy_of(std::string_view name);

inline bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
inline bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
inline bool is_alphanumeric(char c) { return is_digit(c) || is_upper(c) || is_lower(c); }
inline bool is_token_character(char c) { return is_alphanumeric(c) || c == '-' || c == '_'; }
// After its LF, CRLF or CR, as dotenv and INI readers take it.
size_t end_of_line(std::string_view text, size_t at);
size_t end_of_token(std::string_view text, size_t at);

bool is_switch(std::string_view value);
// As in API_KEY.
bool is_variable_name(std::string_view text);
// "${TOKEN}", "Bearer $TOKEN" and "{env:TOKEN}" only say where a secret is.
bool is_reference(std::string_view value);
// Made of words and short numbers, as the names of packages, models and hosts are.
bool is_wordy(std::string_view value);
bool is_path(std::string_view value);
// It has a long run of letters and digits that is no word.
bool looks_random(std::string_view value);
// What a manual writes for a secret: "your-api-key", "<token>", "xxx".
bool is_placeholder(std::string_view value);
// The length of the token of a well-known service that starts the text, or 0.
size_t known_token_length(std::string_view text);

}  // namespace hutch::settings
