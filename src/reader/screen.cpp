#include "reader/screen.h"

#include <algorithm>

#include "sys/files.h"
#include "sys/format.h"

namespace hutch::reader {
namespace {

constexpr int largest_size = 1000;

// The first two. One that is left out is 0.
std::vector<int> numbers_in(std::string_view parameters) {
  std::vector<int> numbers{0};
  for (const char byte : parameters) {
    if (byte == ';') numbers.push_back(0);
    if (byte >= '0' && byte <= '9') numbers.back() = std::min((numbers.back() * 10) + (byte - '0'), largest_size);
  }
  numbers.resize(2);
  return numbers;
}

std::string move_down(int rows) {
  return rows == 0 ? "" : sys::format("\x1b[{}{}", std::abs(rows), rows > 0 ? 'B' : 'A');
}

std::string without_styles(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\x1b') {
      at = std::min(text.find('m', at), text.size());
    } else {
      plain += text[at];
    }
  }
  return plain;
}

}  // namespace

void Screen::follow(std::string_view output) {
  using enum sys::EscapeParser::Token;
  for (const char byte : output) {
    const auto token = parser_.feed(byte);
    const std::string& text = parser_.text();
    if (token == character && text != "\x7f") {
      cells_.feed(last_character_ = text);
      add_plain(text);
    } else if (token == control) {
      follow_control(text);
    } else if (token == escape) {
      follow_escape(text);
    } else if (token == csi) {
      follow_csi(std::string_view(text).substr(2, text.size() - 3), text.back());
    } else if (token == string && (text.starts_with("\x1b]0;") || text.starts_with("\x1b]2;"))) {
      title_ = text.substr(4, text.find_first_of("\a\x1b", 4) - 4);
    }
  }
}

void Screen::add_plain(std::string_view text) {
  if (!cells_.notes_departures) plain_ += text;
}

void Screen::note_redrawing() {
  if (cells_.notes_departures) return;
  if (cells_.cursor().column > 0) plain_ += '\n';
  cells_.notes_departures = true;
}

std::string Screen::take_plain() { return std::exchange(plain_, "") + without_styles(cells_.take_departed()); }

std::string Screen::text() {
  std::string rows;
  for (int row = 0, last = cells_.last_row(); row <= last; ++row) rows += cells_.row(row) + '\n';
  return without_styles(rows);
}

void Screen::follow_control(const std::string& text) {
  if (text[0] < '\b' || text[0] > '\x0f') return;
  modes_.follow_escape(text);
  cells_.feed(text);
  if (text == "\n" || text == "\t") add_plain(text);
}

void Screen::follow_escape(const std::string& sequence) {
  const std::string_view name = std::string_view(sequence).substr(1);
  modes_.follow_escape(sequence);
  if (name == "c") {
    follow_private(1049, false);
    modes_ = {};
    margins_.reset();
  }
  if (sys::is_one_of(name, {"7", "8", "D", "E", "H", "M", "c", "(0", "(B", ")0", ")B"})) cells_.feed(sequence);
  if (name == "8") cells_.keep_cursor_within();
}

void Screen::follow_csi(std::string_view parameters, char command) {
  modes_.follow_csi(parameters, command, is_alternate_);
  if (parameters.starts_with('?') && (command == 'h' || command == 'l')) {
    for (const auto& text : sys::split(parameters.substr(1), ';'))
      follow_private(sys::parse_number<int>(text).value_or(0), command == 'h');
  } else if (parameters.find_first_not_of("0123456789;:") != std::string_view::npos) {
    return;
  } else if (command == 'm') {
    cells_.set_style(parameters);
  } else if (command == 's' || command == 'u') {
    if (parameters.empty()) follow_escape(command == 's' ? "\0337" : "\0338");
  } else {
    follow_drawing(numbers_in(parameters), command);
  }
}

void Screen::follow_drawing(const std::vector<int>& numbers, char command) {
  const int first = numbers[0];
  if (command == 'A' || command == 'F' || (first > 1 && (command == 'H' || command == 'f' || command == 'd')))
    note_redrawing();
  if (command == 'c' || command == 'n') {
    answer(command, first);
  } else if (command == 'r') {
    set_margins(numbers);
  } else if (command == 'b') {
    for (int count = std::max(first, 1); count > 0; --count) cells_.feed(last_character_);
  } else if (command == 'J' && first == 3) {
    cells_.forget_history();
  } else if (command == 'H' || command == 'f') {
    cells_.feed(sys::format("\x1b[{};{}H", std::max(first, 1), std::max(numbers[1], 1)));
  } else if (std::string_view("JKg").find(command) != std::string_view::npos ||
             (first == 4 && (command == 'h' || command == 'l'))) {
    cells_.feed(sys::format("\x1b[{}{}", first, command));
  } else if (std::string_view("@ABCDEFGILMPSTXZ`ade").find(command) != std::string_view::npos) {
    cells_.feed(sys::format("\x1b[{}{}", std::max(first, 1), command));
    if (command == 'C' || (command == 'G' && first > 1)) add_plain(" ");
  }
}

void Screen::set_margins(const std::vector<int>& numbers) {
  const int top = std::max(numbers[0], 1);
  const int bottom = numbers[1] == 0 ? cells_.rows() : std::min(numbers[1], cells_.rows());
  if (top >= bottom) return;
  margins_ = top == 1 && bottom == cells_.rows() ? std::nullopt : std::optional(std::pair(top, bottom));
  cells_.feed(sys::format("\x1b[{};{}r\x1b[H", top, bottom));
}

void Screen::answer(char command, int number) {
  if (command == 'c' && number == 0) replies_ += "\x1b[?62;22c";
  if (command == 'n' && number == 5) replies_ += "\x1b[0n";
  if (command == 'n' && number == 6) {
    const auto [row, column] = cells_.cursor();
    replies_ += sys::format("\x1b[{};{}R", row + 1, column + 1);
  }
}

void Screen::follow_private(int mode, bool is_set) {
  modes_.follow_private(mode, is_set);
  const bool is_a_screen = mode == 47 || mode == 1047 || mode == 1049;
  if (is_a_screen && is_set == is_alternate_) return;
  if (is_a_screen && is_set) {
    main_screen_.clear();
    for (int row = 0, last = cells_.last_row(); row <= last; ++row)
      main_screen_ += (row > 0 ? "\r\n" : "") + cells_.row(row);
  }
  if (is_a_screen) note_redrawing();
  if (is_a_screen && !is_set && plain_.size() < sys::mebibyte) plain_ += text();
  if (is_a_screen) is_alternate_ = is_set;
  if (!is_a_screen && mode != 6 && mode != 7 && mode != 1048) return;
  cells_.feed(sys::format("\x1b[?{}{}", mode == 47 ? 1047 : mode, is_set ? 'h' : 'l'));
  cells_.keep_cursor_within();
}

void Screen::resize(int rows, int columns) {
  rows = rows == 0 ? 24 : std::clamp(rows, 2, largest_size);
  columns = columns == 0 ? 80 : std::clamp(columns, 2, largest_size);
  if (rows == cells_.rows() && columns == cells_.columns()) return;
  cells_.resize(rows, columns);
  modes_.follow_private(6, false);
  margins_.reset();
  notice_.reset();
}

std::string Screen::margins() const {
  return margins_ ? sys::format("\x1b[{};{}r", margins_->first, margins_->second) : "";
}

std::string Screen::place_cursor() {
  const auto [row, column] = cells_.cursor();
  const int origin = modes_.has(6) && margins_ ? margins_->first - 1 : 0;
  return sys::format("{}{}\x1b[{};{}H{}{}", margins(), modes_.has(6) ? "\x1b[?6h" : "", std::max(row - origin, 0) + 1,
                     column + 1, cells_.style(), modes_.text_modes());
}

// Without wrapping, a terminal that takes a character to be wider spoils only that row.
std::string Screen::draw_alternate() {
  std::string text = "\x1b[0m\x1b[H\x1b[2J\x1b[?7l";
  for (int row = 0; row < cells_.rows(); ++row) text += sys::format("\x1b[{}H{}", row + 1, cells_.row(row));
  return text + place_cursor();
}

std::string Screen::enter() {
  notice_.reset();
  std::string text = "\r\x1b[0m" + modes_.enter_keys(false);
  for (const auto& line : cells_.history()) (text += line) += "\r\n";
  if (is_alternate_) {
    text += main_screen_ + "\x1b[?1049h" + modes_.enter_keys(true) + draw_alternate();
  } else {
    // As many rows as the terminal has, so what it showed scrolls away and is not lost.
    text += "\x1b[?7l";
    for (int row = 0; row < cells_.rows(); ++row) text += (row > 0 ? "\r\n" : "") + cells_.row(row);
    text += place_cursor();
  }
  return text + modes_.enter() + unfinished();
}

std::string Screen::leave() {
  std::string text = hide_notice() + "\x1b[?2026l" + modes_.leave();
  if (margins_ || modes_.has(6)) text += "\0337\x1b[r\0338";
  if (modes_.has(6)) text += sys::format("\x1b[?6l\x1b[{}H", cells_.cursor().row + 1);
  if (is_alternate_) return text + modes_.leave_keys(true) + "\x1b[?1049l\x1b[0m" + modes_.leave_keys(false);
  const int last = cells_.last_row();
  text += modes_.leave_keys(false) + "\x1b[0m" + move_down(last - cells_.cursor().row);
  return text + (cells_.row(last).empty() ? "\r" : "\r\n");
}

std::string Screen::uncover() {
  // Leaving the alternate screen also puts the cursor back, which setting the margins moves.
  const std::string drawn =
      is_alternate_ ? draw_alternate() : "\x1b[0m\x1b[H\x1b[2J" + margins() + "\x1b[?1049l" + modes_.text_modes();
  return drawn + unfinished();
}

// A command that began in the foreground did so on an unknown row, so only moves from the cursor are sure.
std::string Screen::write_at(Cells::Position where, std::string_view text) {
  const auto [row, column] = cells_.cursor();
  return sys::format("{}\x1b[{}G\x1b[0m\x1b[K{}{}\x1b[{}G{}", move_down(where.row - row), where.column + 1, text,
                     move_down(row - where.row), column + 1, cells_.style());
}

std::string Screen::show_notice(std::string_view text) {
  const auto [row, column] = cells_.cursor();
  const int start = cells_.columns() - 1 - static_cast<int>(text.size());
  // In the last column, a move would make the terminal forget to wrap.
  if (notice_ || start < 0 || column + 1 >= cells_.columns() || modes_.alters_text() || !is_between_tokens()) return "";
  notice_ = {.row = margins_ ? row : cells_.last_row(), .column = start};
  return write_at(*notice_, sys::format("\x1b[1;30;43m{}", text));
}

std::string Screen::hide_notice() {
  if (!notice_) return "";
  Cells::Position where = *std::exchange(notice_, std::nullopt);
  if (where.column > 0 && cells_.is_wide({where.row, where.column - 1})) --where.column;
  return write_at(where, cells_.row(where.row, where.column));
}

}  // namespace hutch::reader
