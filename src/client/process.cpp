#include <sys/ioctl.h>
#include <sys/wait.h>

#include <algorithm>

#include "client/state.h"

namespace hutch {

Exit client::exit_of(int wait_status, std::string start_error, Strings warnings) {
  return {.code = sys::shell_status(wait_status),
          .signal = WIFSIGNALED(wait_status) ? std::optional(WTERMSIG(wait_status)) : std::nullopt,
          .start_error = std::move(start_error),
          .warnings = std::move(warnings)};
}

Process::Process(std::unique_ptr<State> state) : state_(std::move(state)) {}
Process::Process(Process&&) noexcept = default;
Process& Process::operator=(Process&&) noexcept = default;
Process::~Process() = default;

int Process::pid() const { return state_->session.pid; }
int Process::fd() const { return state_->session.fd(); }

std::optional<Exit> Process::try_wait() { return wait_for(Milliseconds(0)); }

std::optional<Exit> Process::wait_for(Milliseconds limit) {
  const auto deadline = Clock::now() + std::min<Milliseconds>(limit, std::chrono::years(100));
  ipc::Session& session = state_->session;
  // Threads wait unlocked. When one has read the exit, init's hanging up wakes the others.
  for (bool is_late = false;;
       is_late = !sys::wait_readable(fd(), std::chrono::ceil<Milliseconds>(deadline - Clock::now())) &&
                 Clock::now() >= deadline) {
    const std::scoped_lock lock(state_->mutex);
    while (!session.finished() && sys::wait_readable(fd(), Milliseconds(0)))
      client::at_edge([&] { return session.advance(); });
    if (session.finished()) state_->relay.reset();
    if (session.finished())
      return client::exit_of(session.wait_status.value_or(0), session.start_error, session.warnings);
    if (is_late) return std::nullopt;
  }
}

Exit Process::wait() { return wait_for(Milliseconds::max()).value(); }

void Process::signal(int number) const {
  client::at_edge([&] { state_->session.signal(number); });
}

int Process::terminal() const { return state_->session.terminal.get(); }

void Process::resize(TerminalSize size) const {
  const winsize window{.ws_row = size.rows, .ws_col = size.columns};
  if (::ioctl(terminal(), TIOCSWINSZ, &window) != 0)
    throw Error(ErrorCode::bad_argument, "the command has no terminal of its own; start it with exec_in_terminal");
}

Exit Process::cancel(Milliseconds grace) {
  signal(SIGTERM);
  if (!wait_for(grace)) signal(SIGKILL);
  return wait();
}

}  // namespace hutch
