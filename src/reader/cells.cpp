#include "reader/cells.h"

#include <vterm.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "sys/format.h"
#include "sys/text.h"

namespace hutch::reader {
namespace {

// The library has neither faint nor concealed text, so two of its fonts stand for them.
constexpr unsigned faint_font = 1;
constexpr unsigned concealed_font = 2;

std::string colour_text(const VTermColor& colour, int base) {
  if ((colour.type & VTERM_COLOR_DEFAULT_MASK) != 0) return "";
  if (!VTERM_COLOR_IS_INDEXED(&colour))
    return sys::format(";{};2;{};{};{}", base + 8, colour.rgb.red, colour.rgb.green, colour.rgb.blue);
  const int index = colour.indexed.idx;
  if (index >= 16) return sys::format(";{};5;{}", base + 8, index);
  return sys::format(";{}", index < 8 ? base + index : base + 52 + index);
}

// Empty for the plain style.
std::string style_of(const VTermScreenCell& cell) {
  // Some versions leave the whole style in an erased cell, where terminals leave the background.
  if (cell.chars[0] == 0) return colour_text(cell.bg, 40);
  const VTermScreenCellAttrs& has = cell.attrs;
  std::string text;
  for (const auto& [is_on, code] : {std::pair{has.bold != 0, ";1"},
                                    {has.font == faint_font, ";2"},
                                    {has.italic != 0, ";3"},
                                    {has.underline != 0, ";4"},
                                    {has.blink != 0, ";5"},
                                    {has.reverse != 0, ";7"},
                                    {has.font == concealed_font, ";8"},
                                    {has.strike != 0, ";9"}}) {
    if (is_on) text += code;
  }
  return text + colour_text(cell.fg, 30) + colour_text(cell.bg, 40);
}

void append_character(std::string& text, uint32_t code) {
  const bool is_printable = code >= 0x20 && (code < 0x7F || code >= 0xA0) && code <= 0x10FFFF;
  if (!is_printable) code = 0xFFFD;
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80U >> more) | (code >> (6 * more)));
  for (int left = more - 1; left >= 0; --left) text += static_cast<char>(0x80 | ((code >> (6 * left)) & 0x3F));
}

std::string text_of(std::span<const VTermScreenCell> cells) {
  constexpr uint32_t second_half = UINT32_MAX;
  while (!cells.empty() && cells.back().chars[0] == 0 && style_of(cells.back()).empty())
    cells = cells.first(cells.size() - 1);
  std::string text;
  std::string style;
  bool is_after_wide = false;
  for (const VTermScreenCell& cell : cells) {
    const bool is_blank = cell.chars[0] == 0 || cell.chars[0] == second_half;
    if (std::exchange(is_after_wide, !is_blank && cell.width == 2)) continue;
    if (std::string wanted = style_of(cell); wanted != style) {
      style = std::move(wanted);
      text += sys::format("\x1b[0{}m", style);
    }
    if (is_blank) text += ' ';
    for (const uint32_t code : cell.chars) {
      if (is_blank || code == 0) break;
      append_character(text, code);
    }
  }
  return style.empty() ? text : text + "\x1b[0m";
}

// A colour is "5;INDEX" or "2;RED;GREEN;BLUE". With colons, a colour space may come before the red.
std::string colour_code(int code, std::span<const int> values) {
  if (code == 58) return "";
  if (values.size() == 2 && values[0] == 5) return sys::format("{};5;{}", code, values[1]);
  if (values.size() < 4 || values[0] != 2) return "";
  const auto rgb = values.last(3);
  return sys::format("{};2;{};{};{}", code, rgb[0], rgb[1], rgb[2]);
}

std::string plain_code(int code) {
  if (code == 2) return std::to_string(10 + faint_font);
  if (code == 8) return std::to_string(10 + concealed_font);
  if (code == 22) return "22;10";
  if (code == 28) return "10";
  return (code >= 10 && code <= 20) || code > 107 ? "" : std::to_string(code);
}

std::vector<std::vector<int>> style_fields(std::string_view parameters) {
  std::vector<std::vector<int>> fields{{0}};
  for (const char byte : parameters) {
    if (byte == ';') {
      fields.push_back({0});
    } else if (byte == ':') {
      fields.back().push_back(0);
    } else {
      fields.back().back() = std::min((fields.back().back() * 10) + (byte - '0'), 255);
    }
  }
  return fields;
}

}  // namespace

Cells::Cells() : terminal_(::vterm_new(24, 80), ::vterm_free) {
  static const VTermScreenCallbacks callbacks = [] {
    VTermScreenCallbacks made{};
    made.settermprop = [](VTermProp, VTermValue*, void*) { return 1; };
    made.sb_pushline = [](int count, const VTermScreenCell* cells, void* self) {
      static_cast<Cells*>(self)->remember(text_of({cells, static_cast<size_t>(count)}));
      return 1;
    };
    return made;
  }();
  ::vterm_set_utf8(terminal_.get(), 1);
  VTermScreen* screen = ::vterm_obtain_screen(terminal_.get());
  ::vterm_screen_set_callbacks(screen, &callbacks, this);
  ::vterm_screen_enable_altscreen(screen, 1);
  ::vterm_screen_reset(screen, 1);
}

void Cells::remember(std::string line) {
  constexpr size_t most_lines = 2000;
  constexpr size_t most_bytes = size_t{1} << 20;
  if (notes_departures && departed_.size() < most_bytes) (departed_ += line) += '\n';
  history_bytes_ += history_.emplace_back(std::move(line)).size();
  for (; history_.size() > most_lines || history_bytes_ > most_bytes; history_.pop_front())
    history_bytes_ -= history_.front().size();
}

void Cells::feed(std::string_view text) {
  constexpr size_t most_at_once = 4096;
  unfed_ += text;
  if (unfed_.size() >= most_at_once) catch_up();
}

// Debian 12's libvterm trusts its input, so it gets only known sequences, in a reader apart from the filter's.
void Cells::catch_up() {
  if (!unfed_.empty()) ::vterm_input_write(terminal_.get(), unfed_.data(), unfed_.size());
  unfed_.clear();
}

void Cells::set_style(std::string_view parameters) {
  const auto fields = style_fields(parameters);
  for (size_t at = 0; at < fields.size(); ++at) {
    const int code = fields[at][0];
    std::vector values(fields[at].begin() + 1, fields[at].end());
    const bool is_colour = code == 38 || code == 48 || code == 58;
    if (is_colour && values.empty() && at + 1 < fields.size()) {
      const size_t count = fields[at + 1][0] == 2 ? 4 : 2;
      while (values.size() < count && at + 1 < fields.size()) values.push_back(fields[++at][0]);
    }
    const bool ends_underline = code == 4 && values == std::vector{0};
    const std::string text = is_colour ? colour_code(code, values) : plain_code(ends_underline ? 24 : code);
    if (!text.empty()) feed(sys::format("\x1b[{}m", text));
  }
}

void Cells::resize(int rows, int columns) {
  const Position before = cursor();
  feed(sys::format("\x1b[?6l\x1b[r\x1b[{};{}H", before.row + 1, before.column + 1));
  catch_up();
  rows_ = rows;
  columns_ = columns;
  ::vterm_set_size(terminal_.get(), rows, columns);
  keep_cursor_within();
}

void Cells::keep_cursor_within() {
  const auto [row, column] = cursor();
  if (row >= 0 && row < rows_ && column < columns_) return;
  feed(sys::format("\x1b[{};{}H", std::clamp(row + 1, 1, rows_), std::min(column + 1, columns_)));
}

void Cells::forget_history() {
  catch_up();
  history_.clear();
  history_bytes_ = 0;
}

Cells::Position Cells::cursor() {
  catch_up();
  VTermPos position{};
  ::vterm_state_get_cursorpos(::vterm_obtain_state(terminal_.get()), &position);
  return {position.row, position.col};
}

std::string Cells::row(int index, int from_column) {
  catch_up();
  std::vector<VTermScreenCell> cells;
  for (int column = from_column; column < columns_; ++column)
    ::vterm_screen_get_cell(::vterm_obtain_screen(terminal_.get()), {index, column}, &cells.emplace_back());
  return text_of(cells);
}

bool Cells::is_wide(Position position) {
  catch_up();
  VTermScreenCell cell{};
  ::vterm_screen_get_cell(::vterm_obtain_screen(terminal_.get()), {position.row, position.column}, &cell);
  return cell.width == 2;
}

int Cells::last_row() {
  const int least = cursor().row;
  int index = rows_ - 1;
  while (index > least && row(index).empty()) --index;
  return index;
}

std::string Cells::style() {
  catch_up();
  const auto pen = [&](VTermAttr which) {
    VTermValue value{};
    ::vterm_state_get_penattr(::vterm_obtain_state(terminal_.get()), which, &value);
    return value;
  };
  VTermScreenCell cell{};
  cell.chars[0] = ' ';
  cell.attrs.bold = pen(VTERM_ATTR_BOLD).boolean;
  cell.attrs.underline = pen(VTERM_ATTR_UNDERLINE).number;
  cell.attrs.italic = pen(VTERM_ATTR_ITALIC).boolean;
  cell.attrs.blink = pen(VTERM_ATTR_BLINK).boolean;
  cell.attrs.reverse = pen(VTERM_ATTR_REVERSE).boolean;
  cell.attrs.strike = pen(VTERM_ATTR_STRIKE).boolean;
  cell.attrs.font = pen(VTERM_ATTR_FONT).number;
  cell.fg = pen(VTERM_ATTR_FOREGROUND).color;
  cell.bg = pen(VTERM_ATTR_BACKGROUND).color;
  return sys::format("\x1b[0{}m", style_of(cell));
}

std::string Cells::take_departed() {
  catch_up();
  return std::exchange(departed_, "");
}

const std::deque<std::string>& Cells::history() {
  catch_up();
  return history_;
}

}  // namespace hutch::reader
