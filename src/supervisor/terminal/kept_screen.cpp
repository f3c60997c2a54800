#include "supervisor/terminal/kept_screen.h"

#include "sys/format.h"

namespace hutch::supervisor {

void KeptScreen::ask(const ipc::ScreenStep& step) try {
  // A command that can stall the reader must not stall the supervisor again and again.
  constexpr int most_losses = 5;
  constexpr Milliseconds patience{10000};
  if (losses_ >= most_losses) return;
  if (!reader_) {
    reader_.emplace(sys::Path(sys::own_executable()));
    static_cast<void>(reader_->exchange(ipc::ScreenStep{Kind::resize, "", size_.ws_row, size_.ws_col}, patience));
  }
  latest = ipc::answer_in<ipc::ScreenNews>(reader_->exchange(step, patience));
  if (latest.title) title = *latest.title;
} catch (const sys::Error&) {
  reader_.reset();
  latest = {.is_alternate = latest.is_alternate};
  ++losses_;
  was_lost_ = true;
}

std::string KeptScreen::draw(Kind kind, std::string text) {
  ask({.kind = kind, .text = std::move(text)});
  return filter_.filter_alone(std::exchange(latest.text, ""));
}

std::string KeptScreen::read(Kind kind) {
  if (reader_) ask({.kind = kind});
  return std::exchange(latest.text, "");
}

void KeptScreen::follow(std::string_view shown) { ask({.kind = Kind::follow, .text = std::string(shown)}); }

void KeptScreen::resize(winsize size) {
  size_ = size;
  if (reader_) ask({.kind = Kind::resize, .rows = size.ws_row, .columns = size.ws_col});
}

std::string KeptScreen::restore_title() {
  return title.empty() ? "" : filter_.filter_alone(sys::format("\x1b]2;{}\a", title));
}

std::string KeptScreen::cover() const {
  // Ends a sequence and a synchronized update, either of which would keep the prompt from showing.
  return sys::format("\x18\x1b\\\x1b[?2026l{}\x1b[r\x1b[?6l\x1b[?7h\x1b[4l\x1b[0m\x1b(B\x0f\x1b[?25l",
                     latest.is_alternate ? "" : "\x1b[?1049h");
}

std::string KeptScreen::uncover() {
  const bool was_alternate = latest.is_alternate;
  std::string text = draw(Kind::uncover);
  if (!text.empty()) return text;
  return sys::format("\x1b[H\x1b[2J{}\x1b[?25h", was_alternate ? "" : "\x1b[?1049l");
}

std::string KeptScreen::show_notice(const std::string& text) {
  if (text.empty() || has_notice_) return "";
  std::string drawn = draw(Kind::show_notice, text);
  has_notice_ = !drawn.empty();
  return drawn;
}

}  // namespace hutch::supervisor
