#include "supervisor/terminal/terminal.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/format.h"

namespace hutch::supervisor {
namespace {

constexpr uint8_t input_and_output = 0b011;

bool same_modes(const termios& a, const termios& b) {
  return a.c_iflag == b.c_iflag && a.c_oflag == b.c_oflag && a.c_lflag == b.c_lflag;
}

}  // namespace

std::unique_ptr<Terminal> Terminal::find(sys::EventLoop& loop, bool may_set_clipboard) {
  uint8_t streams = 0;
  int first = -1;
  for (int fd = 2; fd >= 0; --fd) {
    if (::isatty(fd) == 0) continue;
    streams |= 1 << fd;
    first = fd;
  }
  // Opened afresh where it can be, so that it is read-write and non-blocking for us alone.
  const bool is_controlling = first < 0 || ::tcgetsid(first) != -1;
  sys::Fd outer = is_controlling ? sys::try_open(AT_FDCWD, "/dev/tty", O_RDWR | O_NONBLOCK) : sys::Fd();
  if (!outer && first >= 0) outer = sys::duplicate(first);
  return outer ? std::make_unique<Terminal>(loop, std::move(outer), streams, may_set_clipboard) : nullptr;
}

Terminal::Terminal(sys::EventLoop& loop, sys::Fd outer, uint8_t streams, bool may_set_clipboard)
    : loop_(loop),
      outer_(std::move(outer)),
      request_{.streams = streams},
      reader_(sys::Path(sys::own_executable()), may_set_clipboard),
      is_callers_(true),
      shared_((streams & input_and_output) != input_and_output),
      wants_raw_(!shared_) {
  sys::must("read the terminal's modes", ::tcgetattr, outer_.get(), &request_.modes.emplace());
  ::ioctl(outer_.get(), TIOCGWINSZ, &request_.size);
  size_ = request_.size;
  if (!in_foreground()) {
    // These are the modes of the shell's line editor, not the ones it gives its jobs.
    request_.modes->c_lflag |= ICANON | ECHO;
    request_.modes->c_iflag |= ICRNL;
  }
  // EXTPROC leaves editing and echo to the outer terminal, and reports changes of mode to the master.
  if (shared_) request_.modes->c_lflag |= EXTPROC;
}

Terminal::Terminal(sys::EventLoop& loop, winsize size, bool may_set_clipboard)
    : loop_(loop),
      request_{.streams = 0b111, .size = size},
      reader_(sys::Path(sys::own_executable()), may_set_clipboard),
      size_(size) {}

void Terminal::attach(sys::Fd master) {
  master_ = std::move(master);
  sys::set_nonblocking(master_.get());
  const int on = 1;
  sys::must("set up the terminal", ::ioctl, master_.get(), TIOCPKT, &on);
  watch_output();
  follow_inner_modes();
  engage();
}

// The command waits for an outer end that is slow, but the supervisor never does.
void Terminal::watch_output() {
  constexpr Milliseconds longest_stall{10000};
  stall_.reset();
  output_.reset();
  if (!unwritten_.empty()) {
    output_ = loop_.on(outer_.get(), [this] { write_output(""); }, POLLOUT);
    if (!is_callers_) stall_ = loop_.after(longest_stall, [this] { leave_(ipc::Released::Why::stalled); });
  } else if (master_ && !is_output_paused_) {
    output_ = loop_.on(master_.get(), [this] {
      if (!copy_output() && errno != EAGAIN) output_.reset();
      if (!reader_.failure.empty()) throw sys::Error(reader_.failure);
    });
  }
}

void Terminal::offer_prompt(char key, Prompt::Answer answer) {
  if (shared_) return;
  Prompt::Terminal ways{.write = [this](std::string_view text) { write_output(text); },
                        .set_notice = [this](std::string text) { set_notice(std::move(text)); },
                        .pause_output =
                            [this](bool pauses) {
                              is_output_paused_ = pauses;
                              watch_output();
                            }};
  if (!screen_) screen_.emplace(reader_, size_);
  prompt_ = std::make_unique<Prompt>(loop_, *screen_, key, std::move(answer), std::move(ways));
}

void Terminal::permit_leaving(char key, std::function<void(ipc::Released::Why)> leave) {
  if (!screen_) screen_.emplace(reader_, size_);
  detach_key_.emplace(key);
  leave_ = std::move(leave);
}

void Terminal::leave_caller(std::string_view farewell) {
  constexpr int patience_ms = 1000;  // It may be on a connection that has died.
  if (prompt_) prompt_->leave();
  write_output(screen_->leave());
  finish_output(patience_ms);
  if (in_foreground() && unwritten_.empty()) reader_.drain(outer_.get());
  restore();
  write_output(farewell);
  close_outer();
}

void Terminal::show_to(sys::Fd stream, const ipc::ShowTerminal& viewer) {
  resize(viewer.size);
  outer_ = std::move(stream);
  sys::set_nonblocking(outer_.get());
  reader_.take_awaits_reply();  // Those were answered here.
  write_output(screen_->enter());
  if (prompt_) prompt_->arrive(viewer.takes_777);
  write_input();
}

ipc::Released Terminal::withdraw() {
  if (prompt_) prompt_->leave();
  write_output(screen_->leave());
  ipc::Released released{.unwritten = std::move(unwritten_), .awaits_reply = reader_.take_awaits_reply()};
  close_outer();
  return released;
}

void Terminal::close_outer() {
  outer_.reset();
  is_callers_ = wants_raw_ = false;
  unwritten_.clear();
  held_key_.reset();
  detach_key_->give_up();
  watch_output();
  write_input();
}

bool Terminal::say(const std::string& text) {
  if (!screen_ || !master_ || !outer_ || is_output_paused_) return false;
  show(sys::format("hutch: {}\r\n", sys::printable(text)));
  return true;
}

void Terminal::offer_paste(PasteKey::Handler handler) {
  if (!shared_) paste_key_.emplace(std::move(handler));
}

void Terminal::copy_size() {
  if (winsize size{}; is_callers_ && ::ioctl(outer_.get(), TIOCGWINSZ, &size) == 0) resize(size);
}

void Terminal::resize(winsize size) {
  ::ioctl(master_.get(), TIOCSWINSZ, &size);
  const winsize old = std::exchange(size_, size);
  if (!screen_ || (old.ws_col == size.ws_col && old.ws_row == size.ws_row)) return;
  write_output(screen_->hide_notice());
  screen_->resize(size);
  if (on_text) on_text(std::exchange(screen_->latest.plain, ""));
  set_notice(notice_);
  if (prompt_) prompt_->note_resize();
}

// Every full-screen program draws anew when its terminal's size changes.
void Terminal::force_redraw() {
  winsize narrower = size_;
  --narrower.ws_col;
  ::ioctl(master_.get(), TIOCSWINSZ, &narrower);
  redraw_ = loop_.after(Milliseconds(150), [this] { resize(size_); });
}

bool Terminal::in_foreground() const {
  if (!is_callers_) return true;
  const pid_t group = ::tcgetpgrp(outer_.get());
  return group == -1 || group == ::getpgrp();
}

void Terminal::engage() {
  if (!master_) return;
  if (!in_foreground()) {
    pause_input();
    return;
  }
  copy_size();
  termios modes{};
  if (wants_raw_ && ::tcgetattr(outer_.get(), &modes) == 0) {
    if (!saved_) saved_ = modes;
    ::cfmakeraw(&modes);
    if (shared_) modes.c_oflag = saved_->c_oflag;
    sys::attempt(::tcsetattr, outer_.get(), TCSADRAIN, &modes);
  }
  write_input();
}

void Terminal::pause_input() {
  // A shell that brings a running job to the foreground sends it no signal.
  input_ = loop_.after(Milliseconds(100), [this] { engage(); });
}

void Terminal::restore() {
  if (saved_ && in_foreground()) sys::attempt(::tcsetattr, outer_.get(), TCSADRAIN, &*saved_);
  saved_.reset();
}

void Terminal::release(bool for_good) {
  if (prompt_) prompt_->leave();
  for (int blocks = 0; master_ && blocks < 512 && copy_output();) ++blocks;
  if (prompt_) prompt_->leave();  // That output may have brought the title back.
  if (for_good && on_text) on_text(screen_->rest_of_plain());
  const std::string reports_off = for_good ? reader_.end() : "";
  if (!is_callers_) return;  // See `withdraw`.
  write_output(reports_off);
  finish_output(-1);
  if (in_foreground()) reader_.drain(outer_.get());
  restore();
}

void Terminal::follow_inner_modes() {
  termios inner{};
  if (!shared_ || ::tcgetattr(master_.get(), &inner) == -1) return;
  wants_raw_ = !same_modes(inner, *request_.modes);
  if (!wants_raw_) {
    restore();
    return;
  }
  if ((inner.c_lflag & EXTPROC) != 0) {
    inner.c_lflag &= ~EXTPROC;
    ::tcsetattr(master_.get(), TCSANOW, &inner);
  }
  engage();
}

std::optional<std::string> Terminal::read_from_caller() {
  termios modes{};
  if (::tcgetattr(outer_.get(), &modes) == -1) {
    input_.reset();  // Hung up.
    return std::nullopt;
  }
  const bool taken_by_another = !wants_raw_ && (modes.c_lflag & ICANON) == 0;
  if (taken_by_another || !in_foreground()) {
    pause_input();
    return std::nullopt;
  }
  std::array<char, 1024> block;
  const ssize_t size = sys::attempt(::read, outer_.get(), block.data(), block.size());
  if (size == -1 && errno != EAGAIN) input_.reset();
  if (size == -1) return std::nullopt;
  suspend_key_ = static_cast<char>(modes.c_cc[VSUSP]);
  return size == 0 ? std::string(1, static_cast<char>(modes.c_cc[VEOF])) : std::string(block.data(), size);
}

std::optional<std::string> Terminal::read_from_viewer() {
  std::array<char, 1024> block;
  const ssize_t size = sys::attempt(::read, outer_.get(), block.data(), block.size());
  if (size > 0) return std::string(block.data(), size);
  if (size == 0 || errno != EAGAIN) leave_(ipc::Released::Why::detached);
  return std::nullopt;
}

void Terminal::read_input() {
  const auto read = is_callers_ ? read_from_caller() : read_from_viewer();
  if (!read) return;
  std::string input = typed_.filter(*read);
  if (detach_key_) input = detach_key_->filter_input(input, prompt_ && prompt_->takes_key());
  pass_input(std::move(input));
  if (!detach_key_) return;
  held_key_.reset();
  if (detach_key_->is_holding())
    held_key_ = loop_.after(DetachKey::patience, [this] { pass_input(detach_key_->give_up()); });
  if (detach_key_->take_was_typed()) leave_(ipc::Released::Why::detached);
}

void Terminal::pass_input(std::string input) {
  if (prompt_) input = prompt_->filter_input(input);
  if (paste_key_) input = paste_key_->filter_input(input);
  suspend_typed_ = suspend_key_ != 0 && input.find(suspend_key_) != std::string::npos;
  keys_.begin_input();
  for (const char byte : input) {
    const auto key = keys_.feed(byte).key;
    if (!key || !key->is_press) continue;
    last_input = Clock::now();
    suspend_typed_ |= key->has_ctrl && key->code == 'z' && suspend_key_ == '\x1a';
  }
  if (input == "\x1b") last_input = Clock::now();
  unsent_ += input;
  write_input();
}

void Terminal::write_input() {
  if (!unsent_.empty()) {
    const ssize_t size = sys::attempt(::write, master_.get(), unsent_.data(), unsent_.size());
    unsent_.erase(0, size == -1 && errno == EAGAIN ? 0 : static_cast<size_t>(size));
  }
  input_.reset();
  if (!unsent_.empty()) {
    input_ = loop_.on(master_.get(), [this] { write_input(); }, POLLOUT);
  } else if (outer_) {
    input_ = loop_.on(outer_.get(), [this] { read_input(); });
  }
}

bool Terminal::copy_output() {
  constexpr size_t most_unsent = 4096;
  std::array<char, ipc::TerminalReader::best_block + 1> packet;  // A status byte, then data if that is zero.
  const ssize_t size = sys::attempt(::read, master_.get(), packet.data(), packet.size());
  if (size <= 0) return false;
  if ((packet[0] & TIOCPKT_IOCTL) != 0) follow_inner_modes();
  const std::string text = reader_.filter({packet.data() + 1, static_cast<size_t>(size) - 1}, in_foreground());
  if (text.empty()) return true;
  last_output = Clock::now();
  if (!screen_) {
    write_output(text);
    return true;
  }
  const ipc::ScreenNews news = show(text);
  if (on_text) on_text(news.plain);
  if (!outer_ && !news.replies.empty() && unsent_.size() < most_unsent) {
    unsent_ += news.replies;
    write_input();
  }
  if (screen_->take_was_lost()) force_redraw();
  if (prompt_) prompt_->follow_output(news.title.has_value());
  return true;
}

// The notice goes and comes back in the same write, so it neither flickers nor scrolls away.
ipc::ScreenNews Terminal::show(const std::string& text) {
  const bool has_notice = outer_ && !notice_.empty();
  const std::string first = screen_->hide_notice() + text;
  if (!has_notice) write_output(first);
  screen_->follow(text);
  ipc::ScreenNews news = screen_->latest;
  if (has_notice) write_output(first + screen_->show_notice(notice_));
  return news;
}

void Terminal::set_notice(std::string text) {
  std::string drawn = text == notice_ ? "" : screen_->hide_notice();
  notice_ = std::move(text);
  if (outer_) write_output(drawn += screen_->show_notice(notice_));
}

void Terminal::write_output(std::string_view text) {
  if (!outer_) return;
  const size_t waiting = unwritten_.size();
  unwritten_ += text;
  if (unwritten_.empty()) return;
  const ssize_t written = sys::attempt(::write, outer_.get(), unwritten_.data(), unwritten_.size());
  unwritten_.erase(0, written == -1 && errno == EAGAIN ? 0 : static_cast<size_t>(written));
  if (waiting == 0 ? !unwritten_.empty() : written > 0 || unwritten_.empty()) watch_output();
}

void Terminal::finish_output(int patience_ms) {
  pollfd room{.fd = outer_.get(), .events = POLLOUT, .revents = 0};
  while (!unwritten_.empty() && sys::attempt(::poll, &room, 1, patience_ms) == 1) write_output("");
}

}  // namespace hutch::supervisor
