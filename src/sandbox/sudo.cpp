#include "sandbox/sudo.h"

#include <sys/wait.h>

#include "ipc/session.h"
#include "sandbox/sudo_options.h"
#include "sys/event_loop.h"
#include "sys/files.h"
#include "sys/unix_socket.h"

namespace hutch::sandbox {
namespace {

// The command is in another session, so it can't have the caller's terminal. It gets a new one, which this joins to
// that.
class JoinedTerminals {
 public:
  JoinedTerminals(sys::EventLoop& loop, int master, const termios& modes)
      : loop_(loop), master_(master), modes_(modes) {
    sys::set_nonblocking(master);
    output_ = loop.on(master, [this] { pass_output(); });
    await_keys();
    take();
  }
  JoinedTerminals(const JoinedTerminals&) = delete;
  JoinedTerminals& operator=(const JoinedTerminals&) = delete;
  ~JoinedTerminals() { ::tcsetattr(STDIN_FILENO, TCSADRAIN, &modes_); }

  void take() const {
    termios raw = modes_;
    ::cfmakeraw(&raw);
    ::tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
    pass_size();
  }
  void give_back() {
    // A child that the command left may write for ever.
    for (int blocks = 0; blocks < 64 && pass_output();) ++blocks;
    ::tcsetattr(STDIN_FILENO, TCSADRAIN, &modes_);
  }
  void pass_size() const {
    if (winsize size{}; ::ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0) ::ioctl(master_, TIOCSWINSZ, &size);
  }

 private:
  // Empty at the end, which also ends the watch.
  static std::string read_block(int fd, sys::Watch& watch) {
    std::string block(16384, '\0');
    const ssize_t size = sys::attempt(::read, fd, block.data(), block.size());
    if (size == 0 || (size == -1 && errno != EAGAIN)) watch.reset();
    block.resize(std::max<ssize_t>(size, 0));
    return block;
  }

  bool pass_output() {
    const std::string block = read_block(master_, output_);
    sys::write_all(STDOUT_FILENO, block);
    return !block.empty();
  }

  void await_keys() {
    input_ = loop_.on(STDIN_FILENO, [this] {
      keys_ = read_block(STDIN_FILENO, input_);
      if (!keys_.empty()) input_ = loop_.on(master_, [this] { pass_keys(); }, POLLOUT);
    });
  }

  void pass_keys() {
    const ssize_t size = sys::attempt(::write, master_, keys_.data(), keys_.size());
    if (size == -1 && errno == EAGAIN) return;
    keys_.erase(0, size == -1 ? keys_.size() : size);
    if (keys_.empty()) await_keys();
  }

  sys::EventLoop& loop_;
  int master_;
  termios modes_;
  std::string keys_;
  sys::Watch input_;
  sys::Watch output_;
};

// Not in a pipeline or in the background, where the keys are another's.
std::optional<ipc::TerminalRequest> terminal_like_own() {
  ipc::TerminalRequest request{.streams = static_cast<uint8_t>(::isatty(STDERR_FILENO) != 0 ? 7 : 3)};
  if (::isatty(STDOUT_FILENO) == 0 || ::tcgetpgrp(STDIN_FILENO) != ::getpgrp() ||
      ::tcgetattr(STDIN_FILENO, &request.modes.emplace()) != 0)
    return std::nullopt;
  ::ioctl(STDIN_FILENO, TIOCGWINSZ, &request.size);
  return request;
}

// One that the caller ignores, as under nohup, must not reach the command.
sys::Fd catch_signals_to_pass() {
  std::vector<int> numbers{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGWINCH};
  std::erase_if(numbers, [](int number) {
    struct sigaction action{};
    return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
  });
  return sys::catch_signals(numbers);
}

ipc::Session ask_init(const ipc::Spawn& command) {
  const sys::Path path(plan::sudo_socket);
  sys::Fd connection = sys::connect_unix(sys::open_file(path.parent(), O_PATH).get(), path.name(), SOCK_SEQPACKET);
  if (!connection) sys::fail("reach the sandbox's init");
  ipc::Session::start(ipc::SpawnChannel(sys::duplicate(connection.get())), command, {0, 1, 2},
                      sys::open_file("/proc/self/cwd", O_PATH).get());
  return ipc::Session(ipc::SessionChannel(std::move(connection)));
}

void attend_to(ipc::Session& session, const ipc::Spawn& command, const sys::Fd& signals) {
  sys::EventLoop loop;
  std::optional<JoinedTerminals> terminals;
  if (command.terminal) terminals.emplace(loop, session.terminal.get(), command.terminal->modes.value());
  const sys::Watch signalled = loop.on(signals.get(), [&] {
    const int number = sys::next_signal(signals.get()).value_or(0);
    number == SIGWINCH&& terminals ? terminals->pass_size() : session.signal(number == SIGTSTP ? SIGSTOP : number);
  });
  const sys::Watch news = loop.on(session.fd(), [&] {
    if (!session.advance()) return;
    if (terminals) terminals->give_back();
    ::kill(::getpid(), SIGSTOP);
    if (terminals) terminals->take();
    session.signal(SIGCONT);
  });
  while (!session.finished()) loop.run_once();
  if (terminals) terminals->give_back();
}

// A shell tells a signal from an exit.
int end_as(int wait_status) {
  if (WIFSIGNALED(wait_status) && WCOREDUMP(wait_status) == 0) {
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::kill(::getpid(), WTERMSIG(wait_status));
  }
  return sys::shell_status(wait_status);
}

}  // namespace

int act_as_sudo(std::span<char*> words) try {
  SudoRequest request = read_sudo_options(words);
  if (request.command.arguments.empty()) return 0;
  if (request.is_background && sys::must("go into the background", ::fork) != 0) return 0;
  if (!request.is_background) request.command.terminal = terminal_like_own();
  const sys::Fd signals = catch_signals_to_pass();
  ipc::Session session = ask_init(request.command);
  session.await_start();
  if (session.pid == 0) throw sys::Error(session.start_error);
  attend_to(session, request.command, signals);
  return end_as(session.wait_status.value());
} catch (const sys::Error& error) {
  const std::string line = sys::format("sudo: {}\n", sys::printable(error.what()));
  sys::attempt(::write, STDERR_FILENO, line.data(), line.size());
  return 1;
}

}  // namespace hutch::sandbox
