
#include "config/toml.h"

#include <algorithm>

namespace hutch::config {
namespace {

// The position just past the string that starts at `at`.
size_t end_of_string(std::string_view text, size_t at) {
  const char quote = text[at];
  const std::string closer(text.substr(at, 3) == std::string(3, quote) ? 3 : 1, quote);
  for (at += closer.size(); at < text.size() && !text.substr(at).starts_with(closer);)
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  // A long string's own last characters may be quotes.
  return closer.size() == 1 ? at + 1 : text.find_first_not_of(quote, at);
}

}  // namespace

toml::table parse_toml(std::string_view text) {
  constexpr size_t max_key_parts = 64;
  size_t parts = 1;
  for (size_t at = 0; at < text.size();) {
    const char c = text[at];
    parts = c == '\n' || c == '=' || c == ',' ? 1 : parts + (c == '.' ? 1 : 0);
    if (parts > max_key_parts) {
      const auto line = static_cast<toml::source_index>(std::ranges::count(text.substr(0, at), '\n') + 1);
      throw toml::parse_error("a key is over the limit of 64 parts", toml::source_position{line, 1});
    }
    at = c == '"' || c == '\'' ? end_of_string(text, at) : c == '#' ? text.find('\n', at) : at + 1;
  }
  return toml::parse(text);
}

// The library's formatter needs streams, whose locales the static programs do without.
std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) quoted += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return quoted + '"';
}

}  // namespace hutch::config
