#include "cli/status_screen.h"

#include "cli/output.h"
#include "sys/error.h"

namespace hutch::cli {

// The alternate screen, without a cursor, and without wrapping: a line that is too wide then spoils no other.
void StatusScreen::enter() {
  termios modes{};
  // In the background, this stops us until the shell's modes are gone.
  sys::attempt(::tcdrain, STDIN_FILENO);
  sys::must("read the terminal's modes", ::tcgetattr, STDIN_FILENO, &modes);
  if (!saved_) saved_ = modes;
  modes.c_lflag &= ~(ICANON | ECHO);
  modes.c_cc[VMIN] = 1;
  modes.c_cc[VTIME] = 0;
  sys::must("set the terminal's modes", ::tcsetattr, STDIN_FILENO, TCSANOW, &modes);
  print("\x1b[?1049h\x1b[?25l\x1b[?7l");
  measure();
}

void StatusScreen::leave() {
  if (!saved_) return;
  constexpr std::string_view back = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";
  sys::attempt(::write, STDOUT_FILENO, back.data(), back.size());
  sys::attempt(::tcsetattr, STDIN_FILENO, TCSANOW, &*saved_);
  saved_.reset();
}

void StatusScreen::measure() {
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size_) != 0 || size_.ws_row == 0 || size_.ws_col == 0)
    size_ = {.ws_row = 24, .ws_col = 80};
  drawn_.clear();
}

void StatusScreen::draw(std::vector<Line> lines) {
  lines.resize(height());
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i < drawn_.size() && drawn_[i] == lines[i]) continue;
    text += sys::format("\x1b[{}H\x1b[{}m{}\x1b[0m\x1b[K", i + 1, lines[i].style, lines[i].text);
  }
  drawn_ = std::move(lines);
  if (!text.empty()) print(text);
}

// It counts bytes, of which no character has fewer than columns.
Strings wrap_line(std::string_view text, size_t width, size_t indent) {
  constexpr size_t least_room = 10;
  width = std::max(width, indent + least_room);
  Strings pieces;
  std::string rest(text);
  while (rest.size() > width) {
    size_t end = rest.rfind(' ', width);
    if (end == std::string::npos || end <= indent) end = width;
    while ((rest[end] & 0xC0) == 0x80) --end;
    pieces.push_back(rest.substr(0, end));
    rest = std::string(indent, ' ') + std::string(sys::trim(rest.substr(end)));
  }
  pieces.push_back(std::move(rest));
  return pieces;
}

}  // namespace hutch::cli
