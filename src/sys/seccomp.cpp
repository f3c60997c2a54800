#include "sys/seccomp.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "sys/error.h"

namespace hutch::sys {

void load_filter(SeccompFilter filter) {
  const sock_fprog program{.len = static_cast<unsigned short>(filter.size()),
                           .filter = const_cast<sock_filter*>(filter.data())};
  // Not seccomp(2): filters that callers stack for bubblewrap leave only prctl open.
  must("load the seccomp filter", ::prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0);
}

void confine_self(SeccompFilter filter) {
  must("forbid new privileges", ::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  rlimit memory{};
  must("read a limit", ::getrlimit, RLIMIT_DATA, &memory);
  memory.rlim_cur = memory.rlim_max = std::min(memory.rlim_cur, rlim_t{2} << 30);
  must("limit the memory", ::setrlimit, RLIMIT_DATA, &memory);
#endif
  load_filter(filter);
}

Fd load_listening_filter(SeccompFilter filter) {
  const sock_fprog program{.len = static_cast<unsigned short>(filter.size()),
                           .filter = const_cast<sock_filter*>(filter.data())};
  const auto load = [&](unsigned long flags) {
    return Fd(
        attempt(::syscall, SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | flags, &program));
  };
  // From Linux 5.19, a signal can't restart a call that the listener has begun to carry out.
  Fd listener = load(SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
  return listener || errno != EINVAL ? std::move(listener) : load(0);
}

}  // namespace hutch::sys
