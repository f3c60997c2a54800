#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sys/format.h"

namespace hutch {
using Strings = std::vector<std::string>;
}

namespace hutch::sys {

// True for valid UTF-8 without control or format characters (C1 and bidi overrides among them).
bool is_plain_text(std::string_view text);

// Spells everything that is not plain text as \xNN, but for the ASCII characters in `keep`.
std::string printable(std::string_view text, std::string_view keep = "");

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string as_utf8(std::string_view bytes);

// One word that is safe both to print and to paste into a shell.
std::string shell_word(std::string_view text);
std::string shell_words(const Strings& words);

// Empty pieces are dropped.
Strings split(std::string_view text, char separator);
std::string join(const Strings& pieces, std::string_view separator);
std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
// `part` must not be empty.
std::string replace_all(std::string text, std::string_view part, std::string_view with);
std::string_view without_byte_order_mark(std::string_view text);
bool contains(const Strings& list, std::string_view item);
bool is_one_of(std::string_view item, std::initializer_list<std::string_view> list);

// "1 file", "2 files".
std::string counted(size_t count, std::string_view one, std::string_view many = "");

// "a, b and 3 more".
std::string listed(const Strings& items, size_t most = 5);

// "512 B", "3.4 MiB".
std::string size_text(uint64_t bytes);

// The candidate with the smallest edit distance to `word`.
std::string nearest(std::string_view word, const Strings& candidates);

// Pointers into `strings` with a null at the end, as exec takes them.
std::vector<char*> c_strings(const Strings& strings);

// The whole of `text` as a number, or nothing.
template <class Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

// Writes "hutch: MESSAGE" to standard error as one printable line.
void tell(std::string_view message);

}  // namespace hutch::sys
