#pragma once

#include <optional>
#include <utility>

#include "reader/cells.h"
#include "reader/terminal_modes.h"
#include "sys/escapes.h"

namespace hutch::reader {

// Follows a command's output as a terminal does, so that its screen can be drawn again, on any terminal.
class Screen {
 public:
  void follow(std::string_view output);
  void resize(int rows, int columns);

  // Each of these is what to write. `enter` draws all on a terminal that is at a shell's prompt, and `leave` makes that
  // fit for the shell again.
  std::string enter();
  std::string leave();
  // After hutch has drawn on the alternate screen.
  std::string uncover();
  // A notice lies over the end of the last row. It must be hidden before any other output.
  std::string show_notice(std::string_view text);
  std::string hide_notice();

  [[nodiscard]] bool is_alternate() const { return is_alternate_; }
  [[nodiscard]] bool is_between_tokens() const { return parser_.is_between_tokens(); }
  std::optional<std::string> take_title() { return std::exchange(title_, std::nullopt); }
  // What a terminal would have typed since the last call.
  std::string take_replies() { return std::exchange(replies_, ""); }
  // The same for a log. Once the command has gone back over its lines, a line counts only when it leaves the screen.
  std::string take_plain();
  // What is on the screen, without styles.
  std::string text();
  // The lines that `take_plain` still holds back.
  std::string rest_of_plain() { return cells_.notes_departures ? text() : ""; }

 private:
  void follow_control(const std::string& text);
  void follow_escape(const std::string& sequence);
  void follow_csi(std::string_view parameters, char command);
  void follow_drawing(const std::vector<int>& numbers, char command);
  void follow_private(int mode, bool is_set);
  void set_margins(const std::vector<int>& numbers);
  void answer(char command, int number);
  void add_plain(std::string_view text);
  void note_redrawing();
  std::string draw_alternate();
  std::string place_cursor();
  std::string write_at(Cells::Position where, std::string_view text);
  [[nodiscard]] std::string margins() const;
  [[nodiscard]] std::string unfinished() const { return is_between_tokens() ? "" : parser_.text(); }

  sys::EscapeParser parser_;
  Cells cells_;
  TerminalModes modes_;
  std::optional<std::pair<int, int>> margins_;  // The first and the last row that scroll, from 1.
  std::optional<Cells::Position> notice_;
  std::string main_screen_;  // As it was when the alternate one began.
  std::string last_character_;
  std::optional<std::string> title_;
  std::string replies_;
  std::string plain_;
  bool is_alternate_ = false;
};

}  // namespace hutch::reader
