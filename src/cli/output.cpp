#include "cli/output.h"

#include <termios.h>

#include <algorithm>

#include "plan/json.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::cli {

void print(std::string_view text) { sys::write_all(STDOUT_FILENO, text); }

void print_line(std::string_view text) { print(sys::printable(text) + "\n"); }

void print_table(const std::vector<Strings>& rows, std::string_view indent) {
  constexpr size_t widest_column = 50;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], std::min(row[i].size(), widest_column));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i)
      line += sys::printable(row[i]) + std::string(widths[i] - std::min(widths[i], row[i].size()) + 2, ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  print(text);
}

void print_listing(bool as_json, const boost::json::value& json, const std::vector<Strings>& rows) {
  if (as_json) {
    print(plan::json_line(json));
  } else {
    print_table(rows);
  }
}

std::optional<std::string> read_answer(std::string_view question) {
  ::tcflush(STDIN_FILENO, TCIFLUSH);
  print(question);
  std::array<char, 256> line{};
  const ssize_t size = sys::attempt(::read, STDIN_FILENO, line.data(), line.size());
  return size <= 0 ? std::nullopt : std::optional(sys::lowercase(sys::trim({line.data(), static_cast<size_t>(size)})));
}

}  // namespace hutch::cli
