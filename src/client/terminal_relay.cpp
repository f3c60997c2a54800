#include "client/terminal_relay.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "ipc/terminal_reader.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/terminal_input.h"

namespace hutch::client {
namespace {

std::string read_ready(int fd) {
  std::string block(16384, '\0');
  block.resize(std::max<ssize_t>(sys::attempt(::read, fd, block.data(), block.size()), 0));
  return block;
}

}  // namespace

TerminalRelay::TerminalRelay(const sys::Path& hutch_executable, int own, int master, int ended)
    : own_(sys::duplicate(own)) {
  termios modes{};
  sys::must("read the terminal's modes", ::tcgetattr, own, &modes);
  termios raw = modes;
  ::cfmakeraw(&raw);
  sys::set_nonblocking(master);
  ::tcsetattr(own, TCSADRAIN, &raw);
  thread_ = std::thread([this, hutch_executable, master, ended, modes] {
    try {
      relay(hutch_executable, master, ended);
    } catch (const sys::Error& error) {
      // Unless the terminal has hung up, its user would wait for output that never comes.
      const std::string line = sys::format("hutch: {}\r\n", error.what());
      sys::attempt(::write, own_.get(), line.data(), line.size());
    }
    ::tcsetattr(own_.get(), TCSADRAIN, &modes);
  });
}

TerminalRelay::~TerminalRelay() {
  stop_.write.reset();
  thread_.join();
}

void TerminalRelay::relay(const sys::Path& hutch_executable, int master, int ended) const {
  ipc::TerminalReader reader(hutch_executable, false);
  sys::TerminalInput input;
  std::string typed;
  for (bool is_over = false; !is_over;) {
    // The library takes no signal, so it looks for a new size.
    if (winsize size{}; ::ioctl(own_.get(), TIOCGWINSZ, &size) == 0) ::ioctl(master, TIOCSWINSZ, &size);
    std::array<pollfd, 4> waited{{{own_.get(), static_cast<short>(typed.empty() ? POLLIN : 0), 0},
                                  {master, static_cast<short>(typed.empty() ? POLLIN : POLLIN | POLLOUT), 0},
                                  {ended, POLLRDHUP, 0},
                                  {stop_.read.get(), POLLIN, 0}}};
    sys::must("wait for the terminal", ::poll, waited.data(), waited.size(), 100);
    if ((waited[0].revents & POLLIN) != 0) typed = input.filter(read_ready(own_.get()));
    if (!typed.empty()) typed.erase(0, std::max<ssize_t>(::write(master, typed.data(), typed.size()), 0));
    is_over =
        ((waited[0].revents | waited[1].revents) & POLLHUP) != 0 || waited[2].revents != 0 || waited[3].revents != 0;
    for (int blocks = is_over ? 64 : 1; blocks > 0; --blocks)
      sys::write_all(own_.get(), reader.filter(read_ready(master)));
    if (!reader.failure.empty()) throw sys::Error(reader.failure);
  }
  sys::write_all(own_.get(), reader.end());
  reader.drain(own_.get());
}

}  // namespace hutch::client
