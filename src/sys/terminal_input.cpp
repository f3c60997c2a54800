#include "sys/terminal_input.h"

#include <poll.h>
#include <sys/random.h>
#include <termios.h>

#include <array>

#include "sys/error.h"
#include "sys/process.h"

namespace hutch::sys {
namespace {

bool write_to_terminal(int terminal, std::string_view text) {
  for (pollfd room{.fd = terminal, .events = POLLOUT, .revents = 0}; !text.empty();) {
    if (attempt(::poll, &room, 1, 2000) != 1) return false;
    const ssize_t written = attempt(::write, terminal, text.data(), text.size());
    if (written == -1 && errno != EAGAIN) return false;
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

}  // namespace

std::string TerminalInput::filter(std::string_view bytes) {
  constexpr std::string_view reply = "\x1b]52";
  std::string given;
  for (const char byte : bytes) {
    const bool is_in_reply = reply_matched_ == reply.size();
    if (is_in_reply && static_cast<unsigned char>(byte) >= 0x20) continue;
    reply_matched_ = !is_in_reply && byte == reply[reply_matched_] ? reply_matched_ + 1 : byte == '\x1b' ? 1 : 0;
    given += byte;
  }
  return given;
}

// A terminal answers in order. The command could ask any one question too, so the last ones are a random series.
void drain_replies(int terminal) {
  termios saved{};
  if (::tcgetattr(terminal, &saved) == -1) return;
  termios quiet = saved;
  quiet.c_lflag &= ~(ICANON | ECHO);
  quiet.c_cc[VMIN] = 1;
  ::tcsetattr(terminal, TCSANOW, &quiet);
  std::array<unsigned char, 24> coins{};
  attempt(::getrandom, coins.data(), coins.size(), 0);
  std::string questions;
  std::string awaited;
  for (const unsigned char coin : coins) {
    questions += coin % 2 == 0 ? "\x1b[5n" : "\x1b[c";
    awaited += coin % 2 == 0 ? 'n' : 'c';
  }
  std::string heard;
  const auto deadline = Clock::now() + std::chrono::seconds(10);
  // A byte at a time, so that what the user types next stays for the shell.
  for (bool more = write_to_terminal(terminal, questions); more && !heard.ends_with(awaited);) {
    char byte = 0;
    more = Clock::now() < deadline && wait_readable(terminal, Milliseconds(2000)) &&
           attempt(::read, terminal, &byte, 1) == 1;
    if (byte == 'n' || byte == 'c') heard += byte;
  }
  ::tcsetattr(terminal, TCSANOW, &saved);
}

}  // namespace hutch::sys
