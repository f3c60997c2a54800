#include <sys/socket.h>

#include "cli/commands.h"
#include "cli/live_sandbox.h"
#include "plan/names.h"
#include "supervisor/terminal/attachments.h"
#include "supervisor/terminal/front.h"
#include "sys/files.h"
#include "sys/format.h"
#include "sys/terminal_input.h"

namespace hutch::cli {
namespace {

using Why = ipc::Released::Why;

class RawTerminal {
 public:
  RawTerminal() {
    sys::attempt(::tcdrain, STDIN_FILENO);  // In the background, this waits for `fg`.
    sys::must("read the terminal's modes", ::tcgetattr, STDIN_FILENO, &saved_);
    termios raw = saved_;
    ::cfmakeraw(&raw);
    sys::attempt(::tcsetattr, STDIN_FILENO, TCSADRAIN, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal() { sys::attempt(::tcsetattr, STDIN_FILENO, TCSADRAIN, &saved_); }

 private:
  termios saved_{};
};

// One stretch of showing a sandbox. The supervisor filters all that it sends. It never gets the terminal itself, so
// that job control works, and the terminal is restored even if the supervisor is killed.
class Viewer {
 public:
  explicit Viewer(const std::string& name) : control_(open_registry().connect(name)) {
    std::array<int, 2> ends{};
    sys::must("make a socket", ::socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    stream_.reset(ends[0]);
    const sys::Fd their_stream(ends[1]);
    ipc::ViewerChannel theirs;
    std::tie(channel_, theirs) = ipc::ViewerChannel::pair();
    raw_.emplace();
    control_.send(describe_terminal(), {their_stream.get(), theirs.fd()});
    auto answer = control_.receive();
    if (!answer)
      throw sys::Error(sys::format("the sandbox {} ended, or refused a caller from another user namespace", name));
    if (const auto* failure = answer->as<ipc::Failure>())
      throw sys::Error(sys::format("cannot attach to {}: {}", name, failure->message));
    if (answer->as<ipc::Changed>() == nullptr) throw sys::Error(sys::format("the sandbox {} is ending", name));
  }

  // Nothing if the supervisor has died.
  std::optional<Why> show() {
    relay();
    auto news = channel_.receive();
    const auto* released = news ? news->as<ipc::Released>() : nullptr;
    // What any program may have turned on.
    constexpr std::string_view all_off =
        "\x18\x1b[?2026;1000;1002;1003;1004;2004;2031;2048l\x1b[<9u\x1b[>4m\x1b[0m\x1b[?25h\r\n";
    write_to_terminal(released != nullptr ? std::string_view(released->unwritten) : all_off);
    if (released == nullptr || released->awaits_reply) sys::drain_replies(STDIN_FILENO);
    raw_.reset();
    return released != nullptr ? std::optional(released->why) : std::nullopt;
  }

  void tell_warnings() const {
    while (auto news = channel_.receive()) {
      if (const auto* warning = news->as<ipc::Warning>()) sys::tell(warning->text);
    }
  }

  [[nodiscard]] int exit_status() const {
    auto news = control_.receive();
    const auto* finished = news ? news->as<ipc::Finished>() : nullptr;
    return finished != nullptr ? finished->report.exit_code : plan::status_refused;
  }

 private:
  static ipc::ShowTerminal describe_terminal() {
    return {.size = supervisor::size_of_callers_terminal(), .takes_777 = supervisor::terminal_takes_777()};
  }

  static void write_to_terminal(std::string_view text) {
    for (pollfd room{.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0}; !text.empty();) {
      const ssize_t written = sys::attempt(::write, STDOUT_FILENO, text.data(), text.size());
      if (written == -1 && (errno != EAGAIN || sys::attempt(::poll, &room, 1, -1) != 1)) return;
      text.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  // Until the supervisor closes the stream. A signal or a hang-up asks it to.
  void relay() {
    const std::vector numbers{SIGWINCH, SIGHUP, SIGINT, SIGTERM, SIGQUIT, SIGTSTP};
    sigset_t before;
    ::sigprocmask(SIG_BLOCK, nullptr, &before);
    const sys::Fd signals = sys::catch_signals(numbers);
    channel_.send(describe_terminal());
    for (bool is_open = true; is_open;) {
      const short stream_events = unsent_.empty() ? POLLIN : POLLIN | POLLOUT;
      std::array<pollfd, 3> waited{{{stream_.get(), stream_events, 0},
                                    {unsent_.empty() && !is_leaving_ ? STDIN_FILENO : -1, POLLIN, 0},
                                    {signals.get(), POLLIN, 0}}};
      sys::must("wait for the terminal", ::poll, waited.data(), waited.size(), -1);
      if (waited[1].revents != 0) read_keys();
      if (!unsent_.empty()) send_keys();
      if (const auto number = waited[2].revents != 0 ? sys::next_signal(signals.get()) : std::nullopt)
        *number == SIGWINCH ? static_cast<void>(channel_.send(describe_terminal())) : leave();
      if ((waited[0].revents & ~POLLOUT) != 0) is_open = copy_output();
    }
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
  }

  void read_keys() {
    std::array<char, 1024> block;
    const ssize_t size = sys::attempt(::read, STDIN_FILENO, block.data(), block.size());
    if (size > 0) unsent_.assign(block.data(), size);
    if (size == 0 || (size == -1 && errno != EAGAIN)) leave();
  }

  void send_keys() {
    const ssize_t size =
        sys::attempt(::send, stream_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    unsent_.erase(0, size == -1 && errno == EAGAIN ? 0 : static_cast<size_t>(size));
  }

  bool copy_output() const {
    std::array<char, 65536> block;
    const ssize_t size = sys::attempt(::read, stream_.get(), block.data(), block.size());
    if (size > 0) write_to_terminal({block.data(), static_cast<size_t>(size)});
    return size > 0;
  }

  void leave() {
    is_leaving_ = true;
    ::shutdown(channel_.fd(), SHUT_WR);
  }

  ipc::ControlChannel control_;
  ipc::ViewerChannel channel_;
  sys::Fd stream_;
  std::optional<RawTerminal> raw_;
  std::string unsent_;
  bool is_leaving_ = false;
};

// Among several, one that is not on a screen already.
std::string choose_to_attach() {
  const Strings here = sandboxes_here();
  Strings detached;
  Strings attached;
  for (const auto& run : open_registry().live()) {
    if (!sys::contains(here, run.name) || run.terminal == supervisor::Presence::none) continue;
    (run.terminal == supervisor::Presence::detached ? detached : attached).push_back(run.name);
  }
  return only_sandbox(!detached.empty() ? detached : !attached.empty() ? attached : here);
}

void check_has_terminal(const std::string& name) {
  plan::check_name(name);
  const supervisor::Registry registry = open_registry();
  const std::string word = sys::shell_word(name);
  const bool has_log = ::access(registry.log_path(name).c_str(), F_OK) == 0;
  if (has_log && !registry.is_live(name))
    throw sys::Error(sys::format("{0} has ended; for its last words: hutch logs {1}", name, word));
  for (const auto& run : registry.live()) {
    if (run.name != name || run.terminal != supervisor::Presence::none) continue;
    throw sys::Error(sys::format("{} has no terminal to attach to; {}for a shell in it: hutch exec {} bash", name,
                                 has_log ? sys::format("for its output: hutch logs -f {}; ", word) : "", word));
  }
}

}  // namespace

int attach_to(const std::string& name) {
  check_has_terminal(name);
  if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0)
    throw sys::Error("`attach` needs a terminal for its input and output; over ssh, add -t");
  for (;;) {
    check_not_suspended(name);
    Viewer viewer(name);
    const auto why = viewer.show();
    if (!why) throw sys::Error(sys::format("the supervisor of {} was killed, and the sandbox with it", name));
    viewer.tell_warnings();
    if (why == Why::ended) return viewer.exit_status();
    if (why != Why::suspended) {
      sys::tell(supervisor::describe_release(*why, name));
      return 0;
    }
    supervisor::stop_until_resumed(true);
  }
}

int attach_command(const Arguments& arguments) {
  return attach_to(arguments.operands.empty() ? choose_to_attach() : arguments.operands[0]);
}

}  // namespace hutch::cli
