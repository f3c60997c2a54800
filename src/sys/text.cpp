#include "sys/text.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "sys/error.h"
#include "sys/format.h"

namespace hutch::sys {
namespace {

// Unicode's categories Cc, Cf, Zl and Zp.
constexpr std::array<std::pair<char32_t, char32_t>, 21> invisible_ranges{
    {{0x0, 0x1F},        {0x7F, 0x9F},       {0xAD, 0xAD},       {0x600, 0x605},     {0x61C, 0x61C},
     {0x6DD, 0x6DD},     {0x70F, 0x70F},     {0x890, 0x891},     {0x8E2, 0x8E2},     {0x180E, 0x180E},
     {0x200B, 0x200F},   {0x2028, 0x202E},   {0x2060, 0x206F},   {0xFEFF, 0xFEFF},   {0xFFF9, 0xFFFB},
     {0x110BD, 0x110BD}, {0x110CD, 0x110CD}, {0x13430, 0x1343F}, {0x1BCA0, 0x1BCA3}, {0x1D173, 0x1D17A},
     {0xE0000, 0xE007F}}};

// The length of the UTF-8 character that `text` starts with, or 0.
size_t character_length(std::string_view text, char32_t& point) {
  const auto lead = static_cast<unsigned char>(text[0]);
  point = lead;
  if (lead < 0x80) return 1;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  point &= 0x7FU >> length;
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    point = (point << 6) | (next & 0x3F);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  return point < smallest.at(length) || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF) ? 0 : length;
}

// The same for a character that is plain text.
size_t plain_length(std::string_view text) {
  char32_t point = 0;
  const size_t length = character_length(text, point);
  const auto holds_it = [&](const auto& range) { return point >= range.first && point <= range.second; };
  return (point >= 0x20 && point < 0x7F) || std::ranges::none_of(invisible_ranges, holds_it) ? length : 0;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

bool is_plain_text(std::string_view text) { return printable(text).size() == text.size(); }

std::string printable(std::string_view text, std::string_view keep) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const size_t length = keep.find(text[0]) != std::string_view::npos ? 1 : plain_length(text);
    if (length == 0) {
      const auto byte = static_cast<unsigned char>(text[0]);
      result += {'\\', 'x', digits[byte >> 4], digits[byte & 15]};
    }
    result += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string as_utf8(std::string_view bytes) {
  std::string text;
  for (char32_t point = 0; !bytes.empty();) {
    const size_t length = character_length(bytes, point);
    text += length == 0 ? "\xEF\xBF\xBD" : bytes.substr(0, length);
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string shell_word(std::string_view text) {
  const auto is_bare = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) ||
           std::string_view("_-+=:,./@%").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_bare)) return std::string(text);
  const bool plain = is_plain_text(text);
  std::string inner;
  for (const char c : text) {
    if (c == '\'') {
      inner += plain ? R"('\'')" : R"(\x27)";
    } else if (c == '\\' && !plain) {
      inner += R"(\\)";
    } else {
      inner += c;
    }
  }
  return sys::format("{}{}'", plain ? "'" : "$'", printable(inner));
}

std::string shell_words(const Strings& words) {
  Strings quoted;
  for (const auto& word : words) quoted.push_back(shell_word(word));
  return join(quoted, " ");
}

Strings split(std::string_view text, char separator) {
  Strings pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const Strings& pieces, std::string_view separator) {
  std::string result;
  for (const auto& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string replace_all(std::string text, std::string_view part, std::string_view with) {
  std::string result;
  size_t copied = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, copied)) {
    (result += std::string_view(text).substr(copied, at - copied)) += with;
    copied = at + part.size();
  }
  if (copied == 0) return text;
  return result + text.substr(copied);
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return result;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

bool is_one_of(std::string_view item, std::initializer_list<std::string_view> list) {
  return std::ranges::find(list, item) != list.end();
}

bool contains(const Strings& list, std::string_view item) { return std::ranges::find(list, item) != list.end(); }

std::string counted(size_t count, std::string_view one, std::string_view many) {
  const std::string plural = many.empty() ? sys::format("{}s", one) : std::string(many);
  return sys::format("{} {}", count, count == 1 ? std::string(one) : plural);
}

std::string listed(const Strings& items, size_t most) {
  if (items.size() <= most) return join(items, ", ");
  return format("{} and {} more", join(Strings(items.begin(), items.begin() + static_cast<ptrdiff_t>(most)), ", "),
                items.size() - most);
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  uint64_t tenths = bytes * 10 / 1024;
  for (; tenths >= 10240 && unit + 1 < units.size(); ++unit) tenths /= 1024;
  return format("{}.{} {}", tenths / 10, tenths % 10, units.at(unit));
}

std::string nearest(std::string_view word, const Strings& candidates) {
  const auto distance = [&](const std::string& other) { return edit_distance(word.substr(0, 100), other); };
  return candidates.empty() ? "" : *std::ranges::min_element(candidates, {}, distance);
}

std::vector<char*> c_strings(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void tell(std::string_view message) {
  const std::string line = sys::format("hutch: {}\n", printable(message));
  attempt(::write, STDERR_FILENO, line.data(), line.size());
}

}  // namespace hutch::sys
