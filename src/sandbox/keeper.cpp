#include "sandbox/keeper.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "sandbox/start_command.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process_table.h"

namespace hutch::sandbox {
namespace {

struct Pty {
  sys::Fd master;
  sys::Fd slave;
};

Pty take_new_terminal(const protocol::TerminalRequest& request) {
  constexpr std::string_view action = "create a terminal";
  Pty pty{.master = sys::open_file("/dev/pts/ptmx", O_RDWR)};
  sys::must(action, ::unlockpt, pty.master.get());
  pty.slave = sys::Fd(sys::must(action, ::ioctl, pty.master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  sys::must(action, ::tcsetattr, pty.slave.get(), TCSANOW, &request.modes);
  sys::must(action, ::ioctl, pty.slave.get(), TIOCSWINSZ, &request.size);
  sys::must(action, ::ioctl, pty.slave.get(), TIOCSCTTY, 0);
  return pty;
}

int await_exit(pid_t command, const protocol::Channel& init) {
  for (;;) {
    int status = 0;
    if (sys::must("wait for the command", ::waitpid, -1, &status, WUNTRACED) != command) continue;
    if (!WIFSTOPPED(status)) return status;
    init.send(protocol::Suspended{});
  }
}

// Each round kills our children, whose own children then become ours.
void end_descendants() {
  while (sys::attempt(::waitpid, -1, nullptr, WNOHANG) != -1) {
    bool killed = false;
    for (const auto& process : sys::list_processes()) {
      if (process.parent == ::getpid()) killed |= ::kill(process.pid, SIGKILL) == 0;
    }
    if (killed) sys::attempt(::waitpid, -1, nullptr, 0);
  }
}

}  // namespace

int keep_command(const protocol::ProcessPlan& process, const protocol::Spawn& request, std::array<int, 3> streams,
                 const protocol::Channel& init) {
  sys::close_others({init.fd(), streams[0], streams[1], streams[2]});
  sigset_t all;
  sigfillset(&all);
  sys::must("block signals", ::sigprocmask, SIG_SETMASK, &all, nullptr);
  sys::must("start a session", ::setsid);
  if (request.contained) sys::must("adopt orphans", ::prctl, PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
  Pty pty;
  if (request.terminal) {
    pty = take_new_terminal(*request.terminal);
    for (int i = 0; i < 3; ++i) {
      if (((request.terminal->streams >> i) & 1) != 0) streams.at(i) = pty.slave.get();
    }
  }
  const StartResult result = start_command(process, request, streams, pty.slave.get());
  if (const auto* refused = std::get_if<protocol::NotStarted>(&result)) return init.send(*refused) ? 0 : 1;
  const auto started = std::get<protocol::Started>(result);
  init.send(started, pty.master ? std::vector{pty.master.get()} : std::vector<int>{});
  pty.master.reset();
  sys::close_others({init.fd(), pty.slave.get()});
  const int status = await_exit(started.pid, init);
  if (request.contained) end_descendants();
  return init.send(protocol::Exited{status}) ? 0 : 1;
}

}  // namespace hutch::sandbox
