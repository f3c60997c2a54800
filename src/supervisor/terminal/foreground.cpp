#include "supervisor/terminal/foreground.h"

#include "sys/error.h"

namespace hutch::supervisor {

Foreground::Foreground(sys::EventLoop& loop, pid_t front) : loop_(loop), front_(front), signals_(front) {
  signal_watch_ = loop_.on(signals_.fd(), [this] {
    if (has_left_caller()) signals_.forget_front();
    if (const auto number = signals_.next()) forward(*number);
  });
}

void Foreground::set_up_terminal(ipc::Spawn& request) {
  const bool has_own = detaching && detaching->own_terminal;
  terminal_ = has_own ? std::make_unique<Terminal>(loop_, *detaching->own_terminal, may_set_clipboard)
                      : Terminal::find(loop_, may_set_clipboard);
  if (!terminal_) return;
  if (prompt_offer_) terminal_->offer_prompt(prompt_offer_->first, prompt_offer_->second);
  if (on_paste) terminal_->offer_paste(on_paste);
  if (has_own || (detaching && front_ != 0)) attachments_.emplace(loop_, *terminal_, *detaching, front_);
  // A script may have started it.
  if (has_own && sys::get_env("TERM").value_or("dumb") == "dumb")
    request.environment.emplace_back("TERM=xterm-256color");
  request.terminal = terminal_->request();
}

void Foreground::start(const ipc::SpawnChannel& spawner, ipc::Spawn request,
                       std::optional<std::array<int, 3>> streams) {
  if (!streams) set_up_terminal(request);
  std::array<int, 3> passed = streams.value_or(std::array{0, 1, 2});
  sys::Fd stand_in;  // The outer terminal never enters the sandbox.
  if (terminal_) {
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

void Foreground::show_to(const ipc::ShowTerminal& wanted, const std::vector<sys::Fd>& descriptors) {
  if (!attachments_) throw sys::Error("it has no terminal to attach to");
  if (descriptors.size() != 2 || !has_started() || has_finished()) throw sys::Error("it is starting or ending");
  attachments_->show_to(wanted, sys::duplicate(descriptors[0].get()),
                        ipc::ViewerChannel(sys::duplicate(descriptors[1].get())));
}

bool Foreground::say(const std::string& text) {
  if (!has_left_caller())
    return terminal_ && (terminal_->request().streams & (1 << STDERR_FILENO)) != 0 && terminal_->say(text);
  attachments_->say(text);
  return true;
}

const ipc::Session& Foreground::finish() {
  while (!session_->finished()) hear_init();
  if (terminal_) {
    terminal_->release(true);
    notes = terminal_->notes();
    if (attachments_) attachments_->let_go(Attachments::Why::ended);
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
  if (has_left_caller()) {
    // No shell would resume it. The viewer stops instead, if that is what its user typed.
    if (terminal_->take_suspend_key()) attachments_->let_go(Attachments::Why::suspended);
    session_->signal(SIGCONT);
    return;
  }
  if (terminal_) terminal_->release();
  // Only the user's own Ctrl-Z stops the rest of the outer job; a command that stops itself can't.
  stop_until_resumed(terminal_ && terminal_->take_suspend_key());
  if (terminal_) terminal_->engage();
  session_->signal(SIGCONT);
}

}  // namespace hutch::supervisor
