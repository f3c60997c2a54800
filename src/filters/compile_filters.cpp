// Runs at build time: writes the seccomp filters as C++ source, so that no launch compiles one.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <iostream>
#include <memory>
#include <vector>

namespace {

using Names = std::initializer_list<const char*>;

scmp_arg_cmp argument(unsigned index, scmp_compare operation, uint64_t first, uint64_t second = 0) {
  return {.arg = index, .op = operation, .datum_a = first, .datum_b = second};
}

class FilterBuilder {
 public:
  // Unless told otherwise, other ABIs, x32 among them, get no system calls at all.
  explicit FilterBuilder(uint32_t default_action, uint32_t for_other_abis = SCMP_ACT_ERRNO(ENOSYS))
      : context_(seccomp_init(default_action), seccomp_release) {
    check(seccomp_attr_set(context_.get(), SCMP_FLTATR_ACT_BADARCH, for_other_abis), "the ABI rule");
    // A binary search: the kernel runs the filter for every system call number when it loads it.
    check(seccomp_attr_set(context_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2), "the optimiser");
  }

  void cover_32_bit_programs() {
    check(seccomp_arch_add(context_.get(), seccomp_arch_native() == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 : SCMP_ARCH_ARM),
          "the 32-bit ABI");
  }

  void add(uint32_t action, Names names, const std::vector<scmp_arg_cmp>& conditions = {}) {
    for (const char* name : names) {
      check(seccomp_rule_add_array(context_.get(), action, seccomp_syscall_resolve_name(name), conditions.size(),
                                   conditions.data()),
            name);
    }
  }

  void write(std::ostream& out, const std::string& function) const {
    const int file = memfd_create("filter", 0);
    check(seccomp_export_bpf(context_.get(), file), "the export");
    lseek(file, 0, SEEK_SET);
    out << "SeccompFilter " << function << "() {\n  static constexpr auto code = std::to_array<sock_filter>({\n";
    for (sock_filter step{}; read(file, &step, sizeof step) == sizeof step;) {
      out << "    {" << step.code << ", " << +step.jt << ", " << +step.jf << ", " << step.k << "U},\n";
    }
    out << "  });\n  return code;\n}\n";
    close(file);
  }

 private:
  static void check(int result, const std::string& what) {
    if (result != 0) throw std::runtime_error("libseccomp refused " + what);
  }

  std::unique_ptr<void, void (*)(void*)> context_;
};

// The levels are those of sys::Traps. A trapped call costs two context switches, so opens are
// trapped only with the flags that git and shells use: most runtimes create files with O_CLOEXEC.
constexpr int trap_levels = 7;

// For the native ABI alone. It goes on top of the command's filter, which judges the others.
FilterBuilder trap_filter(int level) {
  constexpr uint32_t trap = SCMP_ACT_NOTIFY;
  FilterBuilder filter(SCMP_ACT_ALLOW, SCMP_ACT_ALLOW);
  const auto flags_are = [](uint64_t mask, uint64_t value) {
    return std::vector{argument(2, SCMP_CMP_MASKED_EQ, mask, value)};
  };

  const bool has_old_calls = seccomp_syscall_resolve_name("unlink") >= 0;
  filter.add(trap, {"rename", "renameat", "renameat2"});
  if (level >= 2) filter.add(trap, {"rmdir", "mkdir", "mkdirat"});
  if (level == 2) filter.add(trap, {"unlinkat"}, flags_are(AT_REMOVEDIR, AT_REMOVEDIR));
  if (level >= 3) filter.add(trap, {"unlink", "unlinkat"});
  if (level >= 4) filter.add(trap, {"openat"}, flags_are(O_CREAT | O_ACCMODE | O_CLOEXEC, O_CREAT | O_WRONLY));
  if (level >= 6) {
    filter.add(trap, {"openat", "openat2", "faccessat", "faccessat2", "execve", "chdir"});
    filter.add(trap, {"newfstatat"}, {argument(3, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0)});
    filter.add(trap, {"statx"}, flags_are(AT_EMPTY_PATH, 0));
    if (has_old_calls) filter.add(trap, {"open", "stat", "lstat", "access"});
  } else if (level >= 5) {
    filter.add(trap, {"openat"}, flags_are(0xFFFFFFFF & ~O_CLOEXEC, O_RDONLY));
  }
  return filter;
}

// Only what an unprivileged process could otherwise reach is listed: the rest needs capabilities
// on the host, and each rule lengthens every launch.
FilterBuilder command_filter(bool nested) {
  constexpr uint32_t refused = SCMP_ACT_ERRNO(EPERM);
  constexpr uint32_t absent = SCMP_ACT_ERRNO(ENOSYS);  // Makes libraries fall back to an older call.
  FilterBuilder filter(SCMP_ACT_ALLOW);
  filter.cover_32_bit_programs();
  filter.add(refused, {"add_key", "keyctl", "request_key", "bpf", "userfaultfd", "perf_event_open", "open_by_handle_at",
                       "syslog", "modify_ldt", "fanotify_init"});
  filter.add(absent, {"io_uring_setup", "io_uring_enter", "io_uring_register"});
  for (const unsigned request : {TIOCSTI, TIOCLINUX, TIOCSETD}) {
    filter.add(refused, {"ioctl"}, {argument(1, SCMP_CMP_MASKED_EQ, 0xFFFFFFFF, request)});
  }
  // Leaves unix, inet, inet6 and netlink. Others, such as vsock, are not all confined by a network namespace.
  constexpr uint32_t no_such_family = SCMP_ACT_ERRNO(EAFNOSUPPORT);
  filter.add(no_such_family, {"socket"}, {argument(0, SCMP_CMP_GT, AF_NETLINK)});
  for (unsigned family = AF_INET + 1; family < AF_NETLINK; ++family) {
    if (family != AF_INET6) filter.add(no_such_family, {"socket"}, {argument(0, SCMP_CMP_EQ, family)});
  }
  if (!nested) {
    filter.add(refused, {"clone", "unshare"}, {argument(0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER)});
    filter.add(absent, {"clone3"});  // Its flags are in memory, where a filter can't look.
  }
  return filter;
}

FilterBuilder fixed_affinity_filter() {
  FilterBuilder filter(SCMP_ACT_ALLOW);
  filter.cover_32_bit_programs();
  filter.add(SCMP_ACT_ERRNO(EPERM), {"sched_setaffinity"});
  return filter;
}

// What a read-only mount refuses and Landlock lets pass, and the renames that the file helper would carry out.
FilterBuilder read_only_filter() {
  FilterBuilder filter(SCMP_ACT_ALLOW);
  filter.cover_32_bit_programs();
  filter.add(SCMP_ACT_ERRNO(EROFS),
             {"chmod",       "fchmod",       "fchmodat",     "chown",     "lchown",   "fchown",    "fchownat",
              "utime",       "utimes",       "futimesat",    "utimensat", "setxattr", "lsetxattr", "fsetxattr",
              "removexattr", "lremovexattr", "fremovexattr", "rename",    "renameat", "renameat2"});
  return filter;
}

// Where root is the only user, installers must think that they have changed an owner or a user.
FilterBuilder faked_ids_filter() {
  FilterBuilder filter(SCMP_ACT_ALLOW);
  filter.cover_32_bit_programs();
  filter.add(SCMP_ACT_ERRNO(0),
             {"chown",    "lchown",    "fchown",     "fchownat",   "setuid",      "setgid",      "setreuid",
              "setregid", "setresuid", "setresgid",  "setgroups",  "chown32",     "lchown32",    "fchown32",
              "setuid32", "setgid32",  "setreuid32", "setregid32", "setresuid32", "setresgid32", "setgroups32"});
  return filter;
}

// A user namespace gives all capabilities to its owner, when that enters it.
FilterBuilder fixed_namespaces_filter() {
  FilterBuilder filter(SCMP_ACT_ALLOW);
  filter.cover_32_bit_programs();
  filter.add(SCMP_ACT_ERRNO(EPERM), {"setns"});
  return filter;
}

// The gateway parses what the command sends, so it gets only the calls that it needs.
FilterBuilder gateway_filter() {
  FilterBuilder filter(SCMP_ACT_ERRNO(ENOSYS));
  filter.add(SCMP_ACT_ALLOW,
             {"read",         "readv",          "pread64",         "write",           "writev",
              "close",        "lseek",          "fcntl",           "pipe2",           "splice",
              "memfd_create", "openat",         "fstat",           "newfstatat",      "statx",
              "access",       "faccessat",      "readlink",        "readlinkat",      "getdents64",
              "connect",      "bind",           "listen",          "accept",          "accept4",
              "shutdown",     "getsockname",    "getpeername",     "getsockopt",      "setsockopt",
              "sendto",       "sendmsg",        "sendmmsg",        "recvfrom",        "recvmsg",
              "poll",         "ppoll",          "epoll_create1",   "epoll_ctl",       "epoll_wait",
              "epoll_pwait",  "eventfd2",       "timerfd_create",  "timerfd_settime", "brk",
              "mmap",         "mremap",         "munmap",          "mprotect",        "madvise",
              "futex",        "rseq",           "set_robust_list", "sched_yield",     "sched_getaffinity",
              "rt_sigaction", "rt_sigprocmask", "rt_sigreturn",    "sigaltstack",     "restart_syscall",
              "exit",         "exit_group",     "clock_gettime",   "clock_nanosleep", "gettimeofday",
              "getrandom",    "uname",          "sysinfo",         "getpid",          "gettid",
              "getuid",       "geteuid",        "getgid",          "getegid",         "socketpair",
              "ftruncate"});
  filter.add(SCMP_ACT_ALLOW, {"clone"}, {argument(0, SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)});
  for (const unsigned request : {FIONBIO, FIONREAD})
    filter.add(SCMP_ACT_ALLOW, {"ioctl"}, {argument(1, SCMP_CMP_MASKED_EQ, 0xFFFFFFFF, request)});
  for (const unsigned family : {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK})
    filter.add(SCMP_ACT_ALLOW, {"socket"}, {argument(0, SCMP_CMP_EQ, family)});
  return filter;
}

// The engine and its git read what the command wrote. They work on files and nothing else: they can make no socket.
FilterBuilder file_work_filter() {
  FilterBuilder filter(SCMP_ACT_ERRNO(ENOSYS));
  filter.add(SCMP_ACT_ALLOW, {"read",
                              "readv",
                              "pread64",
                              "write",
                              "writev",
                              "pwrite64",
                              "close",
                              "close_range",
                              "lseek",
                              "fcntl",
                              "flock",
                              "dup",
                              "dup2",
                              "dup3",
                              "pipe",
                              "pipe2",
                              "memfd_create",
                              "open",
                              "openat",
                              "openat2",
                              "stat",
                              "lstat",
                              "fstat",
                              "newfstatat",
                              "statx",
                              "statfs",
                              "fstatfs",
                              "access",
                              "faccessat",
                              "faccessat2",
                              "readlink",
                              "readlinkat",
                              "getdents64",
                              "getcwd",
                              "chdir",
                              "fchdir",
                              "umask",
                              "mkdir",
                              "mkdirat",
                              "mknodat",
                              "rmdir",
                              "unlink",
                              "unlinkat",
                              "rename",
                              "renameat",
                              "renameat2",
                              "link",
                              "linkat",
                              "symlink",
                              "symlinkat",
                              "chmod",
                              "fchmod",
                              "fchmodat",
                              "fchown",
                              "fchownat",
                              "utimensat",
                              "truncate",
                              "ftruncate",
                              "fallocate",
                              "copy_file_range",
                              "sendfile",
                              "fsync",
                              "fdatasync",
                              "syncfs",
                              "fgetxattr",
                              "fsetxattr",
                              "flistxattr",
                              "fremovexattr",
                              "sendmsg",
                              "recvmsg",
                              "poll",
                              "ppoll",
                              "brk",
                              "mmap",
                              "mremap",
                              "munmap",
                              "mprotect",
                              "madvise",
                              "futex",
                              "rseq",
                              "set_robust_list",
                              "set_tid_address",
                              "arch_prctl",
                              "prlimit64",
                              "sched_yield",
                              "sched_getaffinity",
                              "rt_sigaction",
                              "rt_sigprocmask",
                              "rt_sigreturn",
                              "sigaltstack",
                              "restart_syscall",

                              "setsid",
                              "wait4",
                              "waitid",
                              "pidfd_open",
                              "pidfd_send_signal",
                              "exit",
                              "exit_group",
                              "clock_gettime",
                              "clock_nanosleep",
                              "gettimeofday",
                              "getrandom",
                              "uname",
                              "sysinfo",
                              "getpid",
                              "getppid",
                              "gettid",
                              "getuid",
                              "geteuid",
                              "getgid",
                              "getegid"});
  return filter;
}

FilterBuilder engine_filter() {
  FilterBuilder filter = file_work_filter();
  filter.add(SCMP_ACT_ALLOW, {"vfork", "execve", "signalfd4", "inotify_init1", "inotify_add_watch"});
  filter.add(SCMP_ACT_ALLOW, {"clone"}, {argument(0, SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, 0)});
  filter.add(SCMP_ACT_ALLOW, {"ioctl"}, {argument(1, SCMP_CMP_MASKED_EQ, 0xFFFFFFFF, FICLONE)});
  return filter;
}

// For the processes that change a sandbox's mounts. Their one kind of socket leads nowhere without `connect`.
FilterBuilder mounter_filter() {
  FilterBuilder filter = file_work_filter();
  filter.add(SCMP_ACT_ALLOW, {"setns", "unshare", "open_tree", "move_mount", "mount_setattr", "fsopen", "fsconfig",
                              "fsmount", "umount2", "ioctl", "process_vm_readv"});
  filter.add(SCMP_ACT_ALLOW, {"socket", "socketpair"},
             {argument(0, SCMP_CMP_EQ, AF_UNIX, 0), argument(1, SCMP_CMP_MASKED_EQ, 0xF, SOCK_SEQPACKET)});
  return filter;
}

// A reader has only what it is handed: it can open nothing, and start nothing.
FilterBuilder reader_filter() {
  FilterBuilder filter(SCMP_ACT_ERRNO(ENOSYS));
  filter.add(SCMP_ACT_ALLOW, {"recvmsg", "sendmsg", "memfd_create", "read", "pread64", "write", "lseek", "close", "brk",
                              "mmap", "mremap", "munmap", "madvise", "futex", "rt_sigprocmask", "poll", "ppoll",
                              "restart_syscall", "exit_group"});
  return filter;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: compile_filters OUTPUT");
  // The filters are for the user's kernel. libseccomp would probe the builder's, or an emulator's.
  seccomp_api_set(6);
  std::ofstream out(argv[1]);
  out << "#include \"sys/seccomp.h\"\nnamespace hutch::sys {\n";
  command_filter(false).write(out << "static ", "standard_filter");
  command_filter(true).write(out << "static ", "nested_filter");
  out << "SeccompFilter command_filter(bool nested) { return nested ? nested_filter() : standard_filter(); }\n";
  std::string table;
  for (int level = 1; level < trap_levels; ++level) {
    const std::string name = "trap_filter_" + std::to_string(level);
    trap_filter(level).write(out << "static ", name);
    table += name + ", ";
  }
  out << "SeccompFilter trap_filter(Traps traps) { return std::array{" << table
      << "}.at(static_cast<size_t>(traps) - 1)(); }\n";
  fixed_affinity_filter().write(out, "fixed_affinity_filter");
  read_only_filter().write(out, "read_only_filter");
  faked_ids_filter().write(out, "faked_ids_filter");
  fixed_namespaces_filter().write(out, "fixed_namespaces_filter");
  gateway_filter().write(out, "gateway_filter");
  engine_filter().write(out, "engine_filter");
  mounter_filter().write(out, "mounter_filter");
  reader_filter().write(out, "reader_filter");
  out << "}\n";
  return out.flush() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
