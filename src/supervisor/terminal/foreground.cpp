#include "supervisor/terminal/foreground.h"

#include "sys/error.h"

namespace hutch::supervisor {
namespace {

sys::Fd catch_forwarded_signals() {
  std::vector numbers{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH, SIGPIPE};
  std::erase_if(numbers, [](int number) {
    struct sigaction action{};
    return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;  // As under nohup.
  });
  return sys::catch_signals(numbers);
}

// SIGTSTP, not SIGSTOP: the kernel ignores it if no shell is there to resume us.
void stop_until_resumed(bool whole_job) {
  ::kill(whole_job ? 0 : ::getpid(), SIGTSTP);
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  ::sigprocmask(SIG_UNBLOCK, &stop, nullptr);
  ::sigprocmask(SIG_BLOCK, &stop, nullptr);
}

}  // namespace

Foreground::Foreground(sys::EventLoop& loop) : loop_(loop), signals_(catch_forwarded_signals()) {
  signal_watch_ = loop_.on(signals_.get(), [this] {
    if (const auto number = sys::next_signal(signals_.get())) forward(*number);
  });
}

void Foreground::start(const ipc::SpawnChannel& spawner, ipc::Spawn request,
                       std::optional<std::array<int, 3>> streams) {
  if (!streams) terminal_ = Terminal::find(loop_, may_set_clipboard);
  std::array<int, 3> passed = streams.value_or(std::array{0, 1, 2});
  sys::Fd stand_in;  // The outer terminal never enters the sandbox.
  if (terminal_) {
    if (prompt_offer_) terminal_->offer_prompt(prompt_offer_->first, prompt_offer_->second);
    if (on_paste) terminal_->offer_paste(on_paste);
    request.terminal = terminal_->request();
    stand_in = sys::make_pipe().read;
    for (int& fd : passed) fd = ((terminal_->request().streams >> fd) & 1) != 0 ? stand_in.get() : fd;
  }
  session_ = std::make_unique<ipc::Session>(spawner, request, passed);
  for (const int fd : request.inherited) ::close(fd);  // Or the other end would wait for us too.
  session_watch_ = loop_.on(session_->fd(), [this] { hear_init(); });
}

void Foreground::hear_init() {
  const bool had_started = has_started();
  if (session_->advance()) suspend();
  if (session_->terminal) terminal_->attach(std::move(session_->terminal));
  if (!had_started && has_started() && on_start) on_start();
  if (session_->finished()) session_watch_.reset();
}

const ipc::Session& Foreground::finish() {
  while (!session_->finished()) hear_init();
  if (terminal_) {
    terminal_->release(true);
    notes = terminal_->notes();
  }
  terminal_.reset();
  return *session_;
}

void Foreground::forward(int number) {
  if (number == SIGPIPE) return;  // From a write of our own.
  if (!session_) {
    if (on_idle_signal) on_idle_signal(number);
  } else if (number == SIGWINCH && terminal_) {
    terminal_->copy_size();
  } else if (number == SIGCONT) {
    if (terminal_) terminal_->engage();
  } else if (number == SIGTSTP && !terminal_) {
    session_->signal(SIGSTOP);  // With no terminal the group is orphaned, and ignores SIGTSTP.
    suspend();
  } else {
    session_->signal(number);
  }
}

void Foreground::suspend() {
  if (terminal_) terminal_->release();
  // Only the user's own Ctrl-Z stops the rest of the outer job; a command that stops itself can't.
  stop_until_resumed(terminal_ && terminal_->take_suspend_key());
  if (terminal_) terminal_->engage();
  session_->signal(SIGCONT);
}

}  // namespace hutch::supervisor
