#include "sys/process.h"

#include <linux/nsfs.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/spawn_options.h"

namespace hutch::sys {

Child& Child::operator=(Child&& other) noexcept {
  end();
  pid_ = other.pid_;
  pidfd_ = std::move(other.pidfd_);
  return *this;
}

void Child::signal(int number) const { signal_pidfd(pidfd_.get(), number); }

int Child::wait() {
  siginfo_t info{};
  // Fails only if the host program reaps every child itself; the process is gone then too.
  attempt(::waitid, P_PIDFD, pidfd_.get(), &info, WEXITED);
  pidfd_.reset();
  return info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
}

std::optional<int> Child::wait_for(Milliseconds limit) {
  if (!wait_readable(pidfd_.get(), limit)) return std::nullopt;
  return wait();
}

void Child::end() noexcept {
  if (!pidfd_) return;
  signal(SIGKILL);
  wait_for(std::chrono::seconds(5));
}

Child fork_child(const std::function<int()>& body, unsigned long namespaces) {
  int pidfd = -1;
  const long pid = must(namespaces != 0 ? Action("create namespaces", Fault::namespaces) : Action("start a process"),
                        ::syscall, SYS_clone, namespaces | CLONE_PIDFD | SIGCHLD, nullptr, &pidfd, nullptr, nullptr);
  if (pid != 0) return {static_cast<pid_t>(pid), Fd(pidfd)};
  // The child must never unwind into the parent's frames, whose destructors act on the host.
  try {
    ::_exit(body());
  } catch (const std::exception& error) {
    tell(error.what());
  }
  ::_exit(125);
}

void run_in_borrowed_process(const std::function<void()>& body) {
  struct Task {
    const std::function<void()>& body;
    std::exception_ptr failure;
  } task{.body = body};
  const auto enter = [](void* argument) {
    auto* running = static_cast<Task*>(argument);
    try {
      running->body();
    } catch (const std::exception&) {
      running->failure = std::current_exception();
    }
    return 0;
  };
  alignas(16) std::array<char, 65536> stack;
  const pid_t pid =
      must("start a process", ::clone, +enter, stack.end(), CLONE_VM | CLONE_FILES | CLONE_VFORK | SIGCHLD, &task);
  int status = 0;
  must("wait for a process", ::waitpid, pid, &status, 0);
  if (task.failure) std::rethrow_exception(task.failure);
  if (status != 0) throw Error("a helper process was killed");
}

SideBySide::SideBySide(pid_t other) {
  const int here = ::sched_getcpu();
  if (here < 0 || ::sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) return;
  cpu_set_t elsewhere = allowed_;
  CPU_CLR(here, &elsewhere);
  if (::sched_setaffinity(other, sizeof elsewhere, &elsewhere) == 0) other_ = other;
}

void SideBySide::end() {
  if (other_ != 0)
    must("restore the processor affinity", ::sched_setaffinity, std::exchange(other_, 0), sizeof allowed_, &allowed_);
}

Child spawn(const Program& program) {
  SpawnOptions options;
  const int count = static_cast<int>(program.descriptors.size());
  std::vector<Fd> moved;  // Out of the range that is being filled.
  for (int target = 0; target < count; ++target) {
    const int source = program.descriptors[target];
    if (source < 0) {
      options.open_null(target);
    } else {
      options.redirect(moved.emplace_back(duplicate(source, count)).get(), target);
    }
  }
  options.close_from(count);
  if (!program.directory.empty()) options.change_directory(program.directory);
  pid_t pid = 0;
  const std::string& path = program.arguments.at(0);
  if (const int code = options.start(pid, path, program.arguments, program.environment)) fail("start " + path, code);
  return {pid, open_pidfd(pid)};
}

Output run_program(Program program, Milliseconds limit, int cancel, size_t most_bytes) {
  Pipe pipe = make_pipe();
  program.descriptors = {-1, pipe.write.get(), -1};
  Child child = spawn(program);
  pipe.write.reset();
  const auto deadline = Clock::now() + limit;
  std::array<pollfd, 3> waited{{{cancel, POLLIN, 0}, {pipe.read.get(), POLLIN, 0}, {child.pidfd(), POLLIN, 0}}};
  Output output;
  while (child && output.text.size() < most_bytes) {
    const long left = std::chrono::ceil<Milliseconds>(deadline - Clock::now()).count();
    if (left <= 0 || attempt(::poll, waited.data(), waited.size(), static_cast<int>(left)) <= 0 ||
        waited[0].revents != 0)
      break;
    if (waited[1].revents == 0) {
      output.wait_status = child.wait();
      continue;
    }
    std::array<char, 4096> block;
    const ssize_t size = attempt(::read, pipe.read.get(), block.data(), block.size());
    if (size <= 0) waited[1].fd = -1;
    output.text.append(block.data(), std::max<ssize_t>(size, 0));
  }
  if (child) ::kill(-child.pid(), SIGKILL);
  return output;
}

void map_identity(int self, uid_t inside_uid, gid_t inside_gid, uid_t outside_uid, gid_t outside_gid) {
  try {
    write_to("uid_map", sys::format("{} {} 1", inside_uid, outside_uid), self);
    write_to("setgroups", "deny", self);
    write_to("gid_map", sys::format("{} {} 1", inside_gid, outside_gid), self);
  } catch (const Error& error) {
    fail({"set up the uid map", Fault::id_map}, error.code());
  }
}

void enter_owner_of(int other_namespace) {
  const Fd owner(must("find the sandbox's user namespace", ::ioctl, other_namespace, NS_GET_USERNS));
  must("enter the sandbox", ::setns, owner.get(), CLONE_NEWUSER);
}

Fd open_pidfd(pid_t pid) { return Fd(attempt(::syscall, SYS_pidfd_open, pid, 0)); }

bool signal_pidfd(int pidfd, int number) {
  return attempt(::syscall, SYS_pidfd_send_signal, pidfd, number, nullptr, 0) == 0;
}

bool wait_readable(int fd, Milliseconds limit) {
  pollfd entry{.fd = fd, .events = POLLIN, .revents = 0};
  return attempt(::poll, &entry, 1, static_cast<int>(std::clamp<long>(limit.count(), 0, INT_MAX))) > 0;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

Fd catch_signals(const std::vector<int>& numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  must("block signals", ::sigprocmask, SIG_BLOCK, &set, nullptr);
  return Fd(must("catch signals", ::signalfd, -1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
}

std::optional<int> next_signal(int signal_fd) {
  signalfd_siginfo info{};
  if (attempt(::read, signal_fd, &info, sizeof info) <= 0) return std::nullopt;
  return info.ssi_signo;
}

std::optional<std::string> get_env(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

Strings whole_environment() {
  Strings variables;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) variables.emplace_back(*entry);
  return variables;
}

std::optional<std::string> find_program(const std::string& name, std::string_view search_path) {
  for (const auto& directory : split(search_path, ':')) {
    std::string path = join_path(directory, name);
    Stat status{};
    if (path.starts_with('/') && ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        ::access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  return std::nullopt;
}

std::string own_executable() {
  auto path = read_link("/proc/self/exe");
  if (!path) fail("find hutch's own executable in /proc");
  return *path;
}

uint64_t set_descriptor_limit(uint64_t limit) {
  rlimit limits{};
  must("read the descriptor limit", ::getrlimit, RLIMIT_NOFILE, &limits);
  const uint64_t old = std::exchange(limits.rlim_cur, std::min<uint64_t>(limit, limits.rlim_max));
  must("set the descriptor limit", ::setrlimit, RLIMIT_NOFILE, &limits);
  return old;
}

}  // namespace hutch::sys
