#include "sandbox/privileges.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/landlock.h"
#include "sys/seccomp.h"

namespace hutch::sandbox {
namespace {

void lower_limit(__rlimit_resource resource, uint64_t value, std::string_view action) {
  rlimit limit{};
  sys::must(action, ::getrlimit, resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min<uint64_t>(value, limit.rlim_max);
  sys::must(action, ::setrlimit, resource, &limit);
}

void pin_to_processors(size_t count) {
  cpu_set_t allowed;
  sys::must("limit processors", ::sched_getaffinity, 0, sizeof allowed, &allowed);
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  // Starting where we are spreads many sandboxes over the machine.
  const int first = std::max(::sched_getcpu(), 0);
  for (int i = 0; i < CPU_SETSIZE && static_cast<size_t>(CPU_COUNT(&chosen)) < count; ++i) {
    const int cpu = (first + i) % CPU_SETSIZE;
    if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &chosen);
  }
  sys::must("limit processors", ::sched_setaffinity, 0, sizeof chosen, &chosen);
  sys::load_filter(sys::fixed_affinity_filter());
}

bool has(uint64_t set, int capability) { return ((set >> capability) & 1) != 0; }

}  // namespace

void drop_privileges(uint64_t kept) {
  bound_capabilities(kept);
  shed_capabilities(kept);
}

void bound_capabilities(uint64_t kept) {
  for (int capability = 0; capability < 64; ++capability) {
    if (has(kept, capability) || ::prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0) continue;
    if (errno == EINVAL && capability > CAP_AUDIT_READ) break;  // Past the last one that this kernel has.
    sys::fail("drop capabilities");
  }
}

void shed_capabilities(uint64_t kept) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (kept != 0) sys::must("read capabilities", ::syscall, SYS_capget, &header, sets.data());
  kept &= sets[0].permitted | (uint64_t{sets[1].permitted} << 32);
  const auto set_of = [](uint64_t bits) {
    const auto half = static_cast<uint32_t>(bits);
    return __user_cap_data_struct{.effective = half, .permitted = half, .inheritable = half};
  };
  sets = {set_of(kept), set_of(kept >> 32)};
  sys::must("drop capabilities", ::syscall, SYS_capset, &header, sets.data());
  for (int capability = 0; capability < 64; ++capability) {
    if (has(kept, capability))
      sys::must("keep a capability", ::prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0);
  }
  sys::must("forbid new privileges", ::prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  sys::must("read capabilities", ::syscall, SYS_capget, &header, sets.data());
  if ((sets[0].permitted | (uint64_t{sets[1].permitted} << 32)) != kept)
    throw sys::Error("cannot drop capabilities: some are still held");
}

void keep_only_roots_privileges() {
  uint64_t kept = 0;
  for (const int capability : {CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID, CAP_KILL, CAP_SETGID, CAP_SETUID,
                               CAP_SETPCAP, CAP_SETFCAP, CAP_NET_BIND_SERVICE, CAP_SYS_CHROOT})
    kept |= uint64_t{1} << capability;
  drop_privileges(kept);
  // Root gets them at each exec anyway, and a process that becomes another user must lose them.
  sys::must("drop capabilities", ::prctl, PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
}

void forget_host_strings() {
  // The kernel lays the arguments out in one block, directly before the environment.
  char* const first = program_invocation_name;
  char* end = first + std::strlen(first);
  for (char** entry = environ; *entry != nullptr; ++entry) end = std::max(end, *entry + std::strlen(*entry));
  ::explicit_bzero(first, end - first);
  constexpr std::string_view title = "hutch";
  title.copy(first, std::min<size_t>(title.size(), end - first));
  *environ = nullptr;
}

void restrict_resources(const plan::Limits& limits) {
  // When memory runs out, the kernel ends one of these processes before any of the desktop's.
  if (const sys::Fd score = sys::try_open(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY))
    sys::attempt(::write, score.get(), "800", 3);
  if (limits.pids_by_rlimit) lower_limit(RLIMIT_NPROC, limits.pids + 1, "limit processes");  // Init counts too.
  if (!limits.cgroup_parent.empty()) return;
  // Not RLIMIT_AS, which breaks V8 and Chromium.
  if (limits.memory != 0) lower_limit(RLIMIT_DATA, limits.memory, "limit memory");
  if (limits.cpus != 0) pin_to_processors(static_cast<size_t>(limits.cpus));
}

void restrict_sockets(const plan::ProcessPlan& process) {
  namespace landlock = sys::landlock;
  if (!process.block_host_sockets && !process.block_abstract_sockets) return;
  landlock::Ruleset rules(process.block_host_sockets ? landlock::resolve_unix | landlock::refer : 0,
                          process.block_abstract_sockets ? landlock::scope_abstract_sockets : 0);
  if (process.block_host_sockets) {
    // Any file rule forbids renames across directories unless this right is granted.
    rules.allow(sys::open_file("/", O_PATH).get(), landlock::refer, "/");
    for (const auto& path : process.sockets)
      rules.allow(sys::open_exact(path, O_PATH).get(), landlock::resolve_unix, path);
  }
  rules.enforce();
}

void restrict_syscalls(plan::SyscallFilter filter) {
  if (filter != plan::SyscallFilter::none) sys::load_filter(sys::command_filter(filter == plan::SyscallFilter::nested));
}

sys::Fd divert_syscalls(const plan::ProcessPlan& process) {
  if (process.filter == plan::SyscallFilter::none) return {};
  if (process.is_root && !process.other_ids) sys::load_filter(sys::faked_ids_filter());
  return process.traps == sys::Traps::none ? sys::Fd() : sys::load_listening_filter(sys::trap_filter(process.traps));
}

}  // namespace hutch::sandbox
