#include "settings/lines.h"

#include <fnmatch.h>

#include <algorithm>

namespace hutch::settings {
namespace {

std::string_view without_quotes(std::string_view text) {
  const bool is_quoted = text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0];
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

// Empty for a line that is indented, and so belongs to another.
std::string key_of_line(std::string_view line) {
  std::string_view key = line.substr(0, line.find_first_of("= \t"));
  if (key.ends_with(':')) key.remove_suffix(1);
  return std::string(without_quotes(key));
}

std::string lines_where(std::string_view text, auto is_wanted) {
  std::string kept;
  for (const auto& line : sys::split(sys::without_byte_order_mark(text), '\n')) {
    if (is_wanted(key_of_line(line))) kept += line + '\n';
  }
  return kept;
}

}  // namespace

std::string select_lines(std::string_view text, const Strings& patterns) {
  return lines_where(text, [&](const std::string& key) {
    return std::ranges::any_of(patterns,
                               [&](const auto& pattern) { return ::fnmatch(pattern.c_str(), key.c_str(), 0) == 0; });
  });
}

std::string without_key(std::string_view text, std::string_view key) {
  return lines_where(text, [&](const std::string& other) { return other != key; });
}

std::string value_in_lines(std::string_view text, std::string_view key) {
  const Strings lines = sys::split(lines_where(text, [&](const std::string& other) { return other == key; }), '\n');
  if (lines.empty()) return "";
  const std::string_view line = lines.back();
  const size_t start = line.find_first_not_of("= \t", line.find_first_of("= \t"));
  return start == std::string_view::npos ? "" : std::string(without_quotes(sys::trim(line.substr(start))));
}

}  // namespace hutch::settings
