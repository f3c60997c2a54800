// usage: fail-call PROCESS NUMBER LOG COMMAND...
//
// Runs COMMAND, and makes one system call fail with ENOMEM: the NUMBERth of its PROCESSth process,
// counted from 0 in the order of their pids, until that process starts another program. LOG gets the
// call's number. strace can't do this, since it injects into every process that it follows.

#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <fstream>
#include <thread>

#include "sys/error.h"
#include "sys/process.h"
#include "sys/seccomp.h"

namespace {

using namespace hutch;

// Asks about every call but those that no kernel fails, or leaves undone.
std::vector<sock_filter> asking_filter() {
  constexpr std::array calls{SYS_getuid, SYS_geteuid, SYS_getgid,          SYS_getegid,        SYS_getpid,
                             SYS_gettid, SYS_umask,   SYS_close,           SYS_exit,           SYS_exit_group,
                             SYS_brk,    SYS_uname,   SYS_set_tid_address, SYS_rt_sigprocmask, SYS_rt_sigaction};
  std::vector<sock_filter> code{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
  for (const unsigned call : calls) {
    code.insert(code.end(),
                {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)});
  }
  code.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF));
  return code;
}

struct Injection {
  int process = 0;
  int number = 0;
  std::string log;
  std::atomic<int> listener = -1;
};

void answer_calls(Injection& injection) {
  while (injection.listener == -1) std::this_thread::yield();
  pid_t first = 0;
  bool counting = true;
  for (int seen = 0;;) {
    seccomp_notif call{};
    if (::ioctl(injection.listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == -1) continue;
    const auto pid = static_cast<pid_t>(call.pid);
    seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    if (first == 0 && call.data.nr == SYS_execve) {
      first = pid;
    } else if (first != 0 && pid == first + injection.process && counting) {
      counting = call.data.nr != SYS_execve;
      if (seen++ == injection.number) {
        answer = {.id = call.id, .error = -ENOMEM};
        std::ofstream(injection.log) << call.data.nr;
      }
    }
    ::ioctl(injection.listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const Strings words(argv, argv + argc);
  Injection injection{.process = std::stoi(words.at(1)), .number = std::stoi(words.at(2)), .log = words.at(3)};
  std::thread(answer_calls, std::ref(injection)).detach();
  std::vector<sock_filter> code = asking_filter();
  const sock_fprog filter{.len = static_cast<unsigned short>(code.size()), .filter = code.data()};
  sys::must("forbid new privileges", ::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  injection.listener = sys::must("load the filter", ::syscall, SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                                 SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
  const sys::Program program{.arguments = Strings(words.begin() + 4, words.end()),
                             .environment = sys::whole_environment(),
                             .descriptors = {0, 1, 2}};
  ::_exit(sys::shell_status(sys::spawn(program).wait()));
} catch (const std::exception& error) {
  sys::tell(error.what());
  return 1;
}
