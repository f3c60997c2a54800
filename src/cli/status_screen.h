#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include <optional>

#include "sys/text.h"

namespace hutch::cli {

// The caller's terminal as a screen of lines, of which only those that differ are drawn again.
class StatusScreen {
 public:
  struct Line {
    std::string text;  // Printable.
    std::string_view style = "0";
    bool operator==(const Line&) const = default;
  };

  StatusScreen() = default;
  StatusScreen(const StatusScreen&) = delete;
  StatusScreen& operator=(const StatusScreen&) = delete;
  ~StatusScreen() { leave(); }

  void enter();
  // Puts the terminal back as it was.
  void leave();
  // Takes note of the terminal's size, and has everything drawn again.
  void measure();
  [[nodiscard]] size_t height() const { return size_.ws_row; }
  [[nodiscard]] size_t width() const { return size_.ws_col; }
  void draw(std::vector<Line> lines);

 private:
  std::optional<termios> saved_;
  winsize size_{};
  std::vector<Line> drawn_;
};

// Cuts printable text into pieces that take about `width` columns, at spaces where it can.
Strings wrap_line(std::string_view text, size_t width, size_t indent);

}  // namespace hutch::cli
