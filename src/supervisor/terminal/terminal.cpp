#include "supervisor/terminal/terminal.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"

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

void Terminal::attach(sys::Fd master) {
  master_ = std::move(master);
  sys::set_nonblocking(master_.get());
  const int on = 1;
  sys::must("set up the terminal", ::ioctl, master_.get(), TIOCPKT, &on);
  watch_output();
  follow_inner_modes();
  engage();
}

void Terminal::watch_output() {
  output_ = loop_.on(master_.get(), [this] {
    if (!copy_output() && errno != EAGAIN) output_.reset();
    if (!reader_.failure.empty()) throw sys::Error(reader_.failure);
  });
}

void Terminal::offer_prompt(char key, Prompt::Answer answer) {
  if (shared_) return;
  Prompt::Terminal ways{.write = [this](std::string_view text) { write_output(text); },
                        .pause_output = [this](bool pauses) { pauses ? output_.reset() : watch_output(); },
                        .force_redraw = [this] { force_redraw(); }};
  reader_.follows_screen = true;
  prompt_ = std::make_unique<Prompt>(loop_, reader_, key, std::move(answer), std::move(ways));
}

void Terminal::offer_paste(PasteKey::Handler handler) {
  if (!shared_) paste_key_.emplace(std::move(handler));
}

void Terminal::copy_size() {
  winsize size{};
  if (::ioctl(outer_.get(), TIOCGWINSZ, &size) != 0) return;
  ::ioctl(master_.get(), TIOCSWINSZ, &size);
  const winsize old = std::exchange(size_, size);
  if (prompt_ && (old.ws_col != size.ws_col || old.ws_row != size.ws_row)) prompt_->note_resize();
}

// Every full-screen program draws anew when its terminal's size changes.
void Terminal::force_redraw() {
  winsize narrower = size_;
  --narrower.ws_col;
  ::ioctl(master_.get(), TIOCSWINSZ, &narrower);
  redraw_ = loop_.after(Milliseconds(150), [this] { copy_size(); });
}

bool Terminal::in_foreground() const {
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
  if (for_good) write_output(reader_.end());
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

void Terminal::read_input() {
  termios modes{};
  if (::tcgetattr(outer_.get(), &modes) == -1) {
    input_.reset();  // Hung up.
    return;
  }
  const bool taken_by_another = !wants_raw_ && (modes.c_lflag & ICANON) == 0;
  if (taken_by_another || !in_foreground()) {
    pause_input();
    return;
  }
  std::array<char, 1024> block;
  const ssize_t size = sys::attempt(::read, outer_.get(), block.data(), block.size());
  if (size == -1 && errno != EAGAIN) input_.reset();
  if (size == -1) return;
  unsent_ = size == 0 ? std::string(1, static_cast<char>(modes.c_cc[VEOF])) : std::string(block.data(), size);
  unsent_ = typed_.filter(unsent_);
  if (prompt_) unsent_ = prompt_->filter_input(unsent_);
  if (paste_key_) unsent_ = paste_key_->filter_input(unsent_);
  suspend_typed_ = modes.c_cc[VSUSP] != 0 && unsent_.find(static_cast<char>(modes.c_cc[VSUSP])) != std::string::npos;
  write_input();
}

void Terminal::write_input() {
  if (!unsent_.empty()) {
    const ssize_t size = sys::attempt(::write, master_.get(), unsent_.data(), unsent_.size());
    unsent_.erase(0, size == -1 && errno == EAGAIN ? 0 : static_cast<size_t>(size));
  }
  input_ = unsent_.empty() ? loop_.on(outer_.get(), [this] { read_input(); })
                           : loop_.on(master_.get(), [this] { write_input(); }, POLLOUT);
}

bool Terminal::copy_output() {
  std::array<char, ipc::TerminalReader::best_block + 1> packet;  // A status byte, then data if that is zero.
  const ssize_t size = sys::attempt(::read, master_.get(), packet.data(), packet.size());
  if (size <= 0) return false;
  if ((packet[0] & TIOCPKT_IOCTL) != 0) follow_inner_modes();
  const std::string text = reader_.filter({packet.data() + 1, static_cast<size_t>(size) - 1}, in_foreground());
  write_output(text);
  if (prompt_) prompt_->follow_output();
  return true;
}

void Terminal::write_output(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = sys::attempt(::write, outer_.get(), text.data(), text.size());
    if (written == -1 && errno != EAGAIN) break;
    text.remove_prefix(std::max<ssize_t>(written, 0));
    pollfd room{.fd = outer_.get(), .events = POLLOUT, .revents = 0};
    if (!text.empty()) sys::attempt(::poll, &room, 1, -1);
  }
}

}  // namespace hutch::supervisor
