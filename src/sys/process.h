#pragma once

#include <sched.h>
#include <signal.h>
#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>

#include "sys/fd.h"
#include "sys/text.h"

namespace hutch {
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;
}  // namespace hutch

namespace hutch::sys {

// A child process, which is killed and reaped if its owner goes away first.
class Child {
 public:
  Child() = default;
  Child(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}
  Child(Child&&) = default;
  Child& operator=(Child&& other) noexcept;
  ~Child() { end(); }

  explicit operator bool() const { return static_cast<bool>(pidfd_); }
  [[nodiscard]] pid_t pid() const { return pid_; }

  // Readable once the process can be reaped.
  [[nodiscard]] int pidfd() const { return pidfd_.get(); }

  void signal(int number) const;

  // Reaps the process and returns its wait status.
  int wait();
  std::optional<int> wait_for(Milliseconds limit);

  // Gives up on a process that must be left running, or that can't be reaped.
  void abandon() { pidfd_.reset(); }

 private:
  void end() noexcept;

  pid_t pid_ = 0;
  Fd pidfd_;
};

// Runs `body` in a copy of this process, in new `namespaces`. The caller must have one thread.
Child fork_child(const std::function<int()>& body, unsigned long namespaces = 0);

// Runs `body` in a process that shares this one's memory and descriptors, but whose namespaces and
// credentials are its own. Waits for it, and passes on what it throws.
void run_in_borrowed_process(const std::function<void()>& body);

// Keeps a process off the caller's processor for a while. Without it, a scheduler that packs work
// runs a new child only when its parent sleeps.
class SideBySide {
 public:
  explicit SideBySide(pid_t other);
  // Gives the process all of the caller's processors again.
  void end();

 private:
  pid_t other_ = 0;
  cpu_set_t allowed_{};
};

struct Program {
  Strings arguments;  // The first is the executable's path.
  Strings environment;
  std::vector<int> descriptors;  // Become 0, 1, 2 and so on; -1 is /dev/null. No other is inherited.
  std::string directory;
};

// Starts a program in a session of its own with default signal handling. Safe among threads.
Child spawn(const Program& program);

struct Output {
  std::optional<int> wait_status;  // Empty if the program was killed at the deadline.
  std::string text;
};

// Runs a program with no input and collects its standard output, up to about `most_bytes`. Its process
// group is killed at the limit, or as soon as `cancel` becomes readable.
Output run_program(Program program, Milliseconds limit, int cancel = -1, size_t most_bytes = size_t{1} << 20);

// Maps one user and one group in this process's new user namespace. `self` is its directory in /proc.
void map_identity(int self, uid_t inside_uid, gid_t inside_gid, uid_t outside_uid, gid_t outside_gid);

// Joins the user namespace that another namespace belongs to, with every capability there.
void enter_owner_of(int other_namespace);

Fd open_pidfd(pid_t pid);
bool signal_pidfd(int pidfd, int number);
bool wait_readable(int fd, Milliseconds limit);

// A shell's view of a wait status: the exit code, or 128 plus the signal.
int shell_status(int wait_status);

// Blocks the signals and returns a descriptor that delivers them.
Fd catch_signals(const std::vector<int>& numbers);
std::optional<int> next_signal(int signal_fd);

// A variable of this process, where an empty one counts as unset.
std::optional<std::string> get_env(const std::string& name);
Strings whole_environment();

// The first executable `name` in the absolute entries of a PATH value.
std::optional<std::string> find_program(const std::string& name, std::string_view search_path);
std::string own_executable();

// Sets the soft limit on open descriptors, at most to the hard one, and returns the old value.
uint64_t set_descriptor_limit(uint64_t limit = UINT64_MAX);

}  // namespace hutch::sys
