#pragma once

#include <deque>
#include <memory>
#include <string>

struct VTerm;

namespace hutch::reader {

// The characters on a screen, as libvterm keeps them. Text comes back with the sequences that style it.
class Cells {
 public:
  struct Position {
    int row = 0;
    int column = 0;
  };

  Cells();
  Cells(const Cells&) = delete;
  Cells& operator=(const Cells&) = delete;

  // Older versions of the library trust their input, so this takes only whole, short sequences that `Screen` knows.
  void feed(std::string_view text);
  void set_style(std::string_view parameters);
  void resize(int rows, int columns);
  // A position that was saved on a larger screen may lie outside this one.
  void keep_cursor_within();
  void forget_history();

  [[nodiscard]] int rows() const { return rows_; }
  [[nodiscard]] int columns() const { return columns_; }
  Position cursor();
  // Without the blanks at its end. It begins and ends in the plain style.
  std::string row(int index, int from_column = 0);
  bool is_wide(Position position);
  // That of the cursor, unless something is drawn further down.
  int last_row();
  // The sequence that sets the present style, from any other.
  std::string style();
  // The rows that have left at the top, oldest first.
  const std::deque<std::string>& history();
  // Those that have left since the last call, each with its line feed.
  std::string take_departed();

  bool notes_departures = false;

 private:
  void catch_up();
  void remember(std::string line);

  std::unique_ptr<VTerm, void (*)(VTerm*)> terminal_;
  int rows_ = 24;
  int columns_ = 80;
  std::string unfed_;
  std::string departed_;
  std::deque<std::string> history_;
  size_t history_bytes_ = 0;
};

}  // namespace hutch::reader
