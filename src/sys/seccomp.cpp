#include "sys/seccomp.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sys/error.h"

namespace hutch::sys {

void load_filter(Filter filter) {
  const sock_fprog program{.len = static_cast<unsigned short>(filter.size()),
                           .filter = const_cast<sock_filter*>(filter.data())};
  must("load the seccomp filter", ::syscall, SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

}  // namespace hutch::sys
