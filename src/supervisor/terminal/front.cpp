#include "supervisor/terminal/front.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "plan/report.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

std::vector<int> signals_for_command() {
  std::vector numbers{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT, SIGWINCH, SIGPIPE};
  std::erase_if(numbers, [](int number) {
    struct sigaction action{};
    return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;  // As under nohup.
  });
  return numbers;
}

std::optional<signalfd_siginfo> read_signal(int signals) {
  signalfd_siginfo info{};
  return sys::attempt(::read, signals, &info, sizeof info) > 0 ? std::optional(info) : std::nullopt;
}

void take_own_signal(int number, bool whole_job) {
  ::kill(whole_job ? 0 : ::getpid(), number);
  sigset_t one;
  sigset_t before;
  sigemptyset(&one);
  sigaddset(&one, number);
  ::sigprocmask(SIG_UNBLOCK, &one, &before);
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
}

[[noreturn]] void stand_in_for(pid_t supervisor) {
  sys::close_others({});
  std::vector numbers = signals_for_command();
  numbers.insert(numbers.end(), {SIGCHLD, SIGRTMIN});
  const sys::Fd signals = sys::catch_signals(numbers);
  for (;;) {
    int status = 0;
    if (sys::must("wait for the supervisor", ::waitpid, supervisor, &status, WNOHANG | WUNTRACED) != 0) {
      if (WIFSIGNALED(status)) take_own_signal(WTERMSIG(status), false);
      if (!WIFSTOPPED(status)) ::_exit(sys::shell_status(status));
      stop_until_resumed(false);
    }
    sys::wait_readable(signals.get(), Milliseconds::max());
    const auto heard = read_signal(signals.get());
    const int number = heard ? static_cast<int>(heard->ssi_signo) : SIGCHLD;
    const bool is_supervisors = heard && static_cast<pid_t>(heard->ssi_pid) == supervisor;
    if (number == SIGRTMIN && is_supervisors) ::_exit(0);
    if (number != SIGCHLD && !is_supervisors) ::kill(supervisor, number);
  }
}

pid_t fork_supervisor() {
  if (::isatty(STDIN_FILENO) == 0 || ::isatty(STDOUT_FILENO) == 0) return 0;
  const pid_t front = ::getpid();
  if (const pid_t supervisor = sys::must("start a process", ::fork); supervisor != 0) stand_in_for(supervisor);
  sys::must("arm the parent-death signal", ::prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
  if (::getppid() != front) ::_exit(plan::status_refused);
  return front;
}

}  // namespace

pid_t split_off_front() {
  static const pid_t front = fork_supervisor();
  return front;
}

void dismiss_front(pid_t front) {
  sys::must("leave the caller's session", ::setsid);
  ::prctl(PR_SET_PDEATHSIG, 0, 0, 0, 0);
  // Once it is dead, its id could be another's.
  if (::getppid() == front) ::kill(front, SIGRTMIN);
}

winsize size_of_callers_terminal() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (winsize size{}; ::ioctl(stream, TIOCGWINSZ, &size) == 0 && size.ws_col != 0) return size;
  }
  return {.ws_row = 24, .ws_col = 80, .ws_xpixel = 0, .ws_ypixel = 0};
}

void stop_until_resumed(bool whole_job) { take_own_signal(SIGTSTP, whole_job); }

CommandSignals::CommandSignals(pid_t front) : signals_(sys::catch_signals(signals_for_command())), front_(front) {}

std::optional<int> CommandSignals::next() {
  // The front sleeps for the whole run, so on a busy machine it may have to be paged in first.
  constexpr std::chrono::seconds longest_relay{5};
  const auto heard = read_signal(signals_.get());
  if (!heard) return std::nullopt;
  const int number = static_cast<int>(heard->ssi_signo);
  if (front_ == 0) return number;
  const Arrival now{.is_from_front = static_cast<pid_t>(heard->ssi_pid) == front_, .time = Clock::now()};
  if (number == SIGCONT && !now.is_from_front) ::kill(front_, SIGCONT);
  const auto earlier = latest_.extract(number);
  if (earlier && earlier.mapped().is_from_front != now.is_from_front &&
      now.time - earlier.mapped().time < longest_relay && number != SIGCONT && number != SIGWINCH)
    return std::nullopt;
  latest_[number] = now;
  return number;
}

}  // namespace hutch::supervisor
