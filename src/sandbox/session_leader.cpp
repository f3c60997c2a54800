#include "sandbox/session_leader.h"

#include <linux/magic.h>
#include <sys/prctl.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "sandbox/accounts.h"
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

Pty take_new_terminal(const ipc::TerminalRequest& request) {
  constexpr std::string_view action = "create a terminal";
  Pty pty{.master = sys::open_file("/dev/pts/ptmx", O_RDWR)};
  sys::must(action, ::unlockpt, pty.master.get());
  pty.slave = sys::Fd(sys::must(action, ::ioctl, pty.master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  termios modes{};
  sys::must(action, ::tcgetattr, pty.slave.get(), &modes);
  modes.c_iflag |= IUTF8;
  modes = request.modes.value_or(modes);
  sys::must(action, ::tcsetattr, pty.slave.get(), TCSANOW, &modes);
  sys::must(action, ::ioctl, pty.slave.get(), TIOCSWINSZ, &request.size);
  sys::must(action, ::ioctl, pty.slave.get(), TIOCSCTTY, 0);
  return pty;
}

// Or the user could not open /dev/stderr and its kin. A pipe has no other name, so its mode opens it to nobody else.
void open_streams_to(const std::string& user, const std::vector<int>& streams, int new_terminal) {
  for (const int stream : streams) {
    if (struct statfs system{}; ::fstatfs(stream, &system) == 0 && system.f_type == PIPEFS_MAGIC)
      ::fchmod(stream, 0666);
  }
  if (new_terminal < 0) return;
  if (const auto account = find_account(user.empty() ? std::string(plan::guest_name) : user.substr(0, user.find(':'))))
    sys::attempt(::fchown, new_terminal, account->uid, account->gid);
}

StartResult start_as_user(const plan::ProcessPlan& process, const ipc::Spawn& request, const std::vector<int>& streams,
                          int terminal) try {
  return start_command(become_user(process, request.user), request, streams, terminal);
} catch (const sys::Error& error) {
  return ipc::NotStarted{.status = plan::status_refused, .message = error.what()};
}

int await_exit(pid_t command, const ipc::SessionChannel& init) {
  for (;;) {
    int status = 0;
    if (sys::must("wait for the command", ::waitpid, -1, &status, WUNTRACED) != command) continue;
    if (!WIFSTOPPED(status)) return status;
    init.send(ipc::Suspended{});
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

int lead_session(const plan::ProcessPlan& process, const ipc::Spawn& request, std::vector<int> streams,
                 const ipc::SessionChannel& init) {
  std::vector<int> kept = streams;
  kept.insert(kept.end(), {init.fd(), process.guest_namespace});
  sys::close_others(std::move(kept));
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
  if (request.takes_terminal && ::ioctl(streams.at(0), TIOCSCTTY, 0) == 0) {
    pty.slave = sys::duplicate(streams.at(0));
  } else if (request.takes_terminal) {
    init.send(ipc::Warning{"the terminal is another session's, so the command has no job control; pass a new one"});
  }
  if (process.guest == plan::Guest::machine) open_streams_to(request.user, streams, pty.master ? pty.slave.get() : -1);
  const StartResult result = start_as_user(process, request, streams, pty.slave.get());
  if (const auto* refused = std::get_if<ipc::NotStarted>(&result)) return init.send(*refused) ? 0 : 1;
  const auto started = std::get<ipc::Started>(result);
  init.send(started, pty.master ? std::vector{pty.master.get()} : std::vector<int>{});
  pty.master.reset();
  sys::close_others({init.fd(), pty.slave.get()});
  const int status = await_exit(started.pid, init);
  if (request.contained) end_descendants();
  return init.send(ipc::Exited{status}) ? 0 : 1;
}

}  // namespace hutch::sandbox
