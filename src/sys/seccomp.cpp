#include "sys/seccomp.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "sys/error.h"

namespace hutch::sys {

void load_filter(Filter filter) {
  const sock_fprog program{.len = static_cast<unsigned short>(filter.size()),
                           .filter = const_cast<sock_filter*>(filter.data())};
  // Not seccomp(2): filters that callers stack for bubblewrap leave only prctl open.
  must("load the seccomp filter", ::prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0);
}

}  // namespace hutch::sys
