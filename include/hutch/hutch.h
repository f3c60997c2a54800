// hutch's C++ library: start sandboxes, and run commands in them.
//
// Each sandbox is supervised by a `hutch` process of its own, so the library is safe in a
// multi-threaded program. It changes no signal handler, environment variable or working directory,
// and has no global state. A sandbox outlives the thread that created it, but not the process.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace hutch {

// Every failure of the library. The message names the cause and the fix.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct SocketGrant {
  std::string host_path{};
  std::string inside_path{};  // Absolute, and not a path of the host's that the view shows.
};

struct Policy {
  std::string project{};  // Empty for the current directory.
  std::vector<std::string> profiles{};
  std::vector<std::string> options{};  // As for `hutch run`, such as {"--allow", "example.org"}.
  std::vector<SocketGrant> sockets{};
};

// Absolute paths of regular files; either may be empty. Each command then runs as
// `WRAPPER /absolute/program ARGS...`, and is cancelled by `KILLER PGID TERM|INT|KILL`.
struct ExecHelpers {
  std::string wrapper{};
  std::string killer{};
};

struct Command {
  std::vector<std::string> arguments{};
  std::vector<std::string> environment{};  // NAME=VALUE, on top of the sandbox's own.
  std::string directory{};                 // Relative to the project.
};

// Descriptors for a command's standard streams, which stay the caller's to close. -1 is /dev/null.
struct Streams {
  int input = -1;
  int output = -1;
  int error = -1;
};

struct Exit {
  int code = 0;  // As in a shell: 128 plus the signal; 126 or 127 if it could not be started.
  std::optional<int> signal{};
  std::string start_error{};            // Why it could not be started.
  std::vector<std::string> warnings{};  // Such as a killer that failed.
};

struct RunOptions {
  std::string input{};
  std::chrono::milliseconds deadline{0};  // Zero for none.
  size_t max_output = size_t{16} << 20;   // For each stream; the rest is dropped.
};

struct Result {
  Exit exit{};
  std::string output{};
  std::string errors{};
  bool timed_out = false;
  bool truncated = false;
};

struct Denial {
  std::string host{};
  uint16_t port = 0;  // 0 for a lookup.
  uint64_t count = 0;
  std::string reason{};
  std::string fix{};
};

// What a sandbox with the option --ask waits for. `reason` may be the command's own words.
struct Request {
  uint32_t id = 0;
  std::vector<std::string> options{};  // For `grant`.
  std::string reason{};
};

// As `hutch why` gives it.
struct Explanation {
  bool reachable = false;
  std::string verdict{};
  std::string rule{};
  std::string source{};
  std::string fix{};
};

struct Report {
  std::string name{};
  bool teardown_verified = false;
  bool timed_out = false;
  std::vector<Denial> denied{};
  std::vector<std::string> protected_changed{};
  std::vector<std::string> warnings{};
  std::string json{};  // All of it, as `--report` writes it.
};

// A command in a sandbox. Destroying it kills the command's process group, if it is still running.
// `signal` and `cancel` may be called while another thread waits.
class Process {
 public:
  struct State;
  explicit Process(std::unique_ptr<State> state);
  Process(Process&& other) noexcept;
  Process& operator=(Process&& other) noexcept;
  ~Process();

  // The process group inside the sandbox; 0 if the command could not be started.
  [[nodiscard]] int pid() const;

  // For an event loop: when it is readable, call `try_wait`.
  [[nodiscard]] int fd() const;

  std::optional<Exit> try_wait();
  std::optional<Exit> wait_for(std::chrono::milliseconds limit);
  Exit wait();

  // Signals the process group. TERM, INT and KILL go through the killer, if there is one.
  void signal(int number) const;

  // TERM, then KILL after the grace period.
  Exit cancel(std::chrono::milliseconds grace = std::chrono::seconds(2));

 private:
  std::unique_ptr<State> state_;
};

// An idle sandbox, which lives until `stop` or until it is destroyed. Threads may share one.
class Sandbox {
 public:
  struct State;
  explicit Sandbox(std::unique_ptr<State> state);
  Sandbox(Sandbox&& other) noexcept;
  Sandbox& operator=(Sandbox&& other) noexcept;
  ~Sandbox();

  [[nodiscard]] const std::string& name() const;
  // The directory that was really granted, with every link resolved.
  [[nodiscard]] const std::string& project() const;

  // Returns once the command has started, or has failed to.
  [[nodiscard]] Process exec(const Command& command, const Streams& streams = {}) const;

  // Runs a command to its end, and collects its output.
  [[nodiscard]] Result run(const Command& command, const RunOptions& options = {}) const;

  // The same for a question such as `tool --version`: no process that it started remains.
  [[nodiscard]] Result probe(const Command& command,
                             std::chrono::milliseconds deadline = std::chrono::seconds(5)) const;

  // As `hutch grant` and `hutch revoke`, such as {"--allow", "example.org"}. Each returns once running
  // commands see the change, with remarks for the user. One that throws has changed nothing.
  std::vector<std::string> grant(const std::vector<std::string>& options);
  std::vector<std::string> revoke(const std::vector<std::string>& options);
  // A request is answered by granting its options, or by refusing it.
  std::vector<Request> requests();
  void refuse(uint32_t request);
  // For an absolute path, or HOST[:PORT].
  Explanation why(const std::string& subject);

  // As `hutch checkpoint`, in a sandbox with --undo or --draft. Returns the label, which it makes up if given none.
  std::string checkpoint(const std::string& label = {});

  // For an event loop: when it is readable, call `take_denials`, `has_ended` and, under --ask, `requests`.
  [[nodiscard]] int fd() const;

  // The denials since the last call. Beyond 1,000, unread ones are dropped; the report counts them all.
  std::vector<Denial> take_denials();
  bool has_ended();

  // Sends each command TERM, then KILL after the grace period, and waits for the teardown.
  Report stop(std::chrono::milliseconds grace = std::chrono::seconds(5));

 private:
  std::unique_ptr<State> state_;
};

struct Completed {
  Result result{};
  Report report{};
};

// One application's configuration. Two hosts in one process share nothing.
struct Host {
  // The `hutch` that was installed with this library.
  static std::string installed_executable();

  std::string executable = installed_executable();

  // If set, even to empty helpers, it is final. If not, HUTCH_EXEC_WRAPPER and HUTCH_EXEC_KILLER
  // are read each time a sandbox is created.
  std::optional<ExecHelpers> exec{};

  [[nodiscard]] Sandbox create(const Policy& policy) const;

  // Creates a sandbox, runs one command in it, and stops it.
  [[nodiscard]] Completed run(const Policy& policy, const Command& command, const RunOptions& options = {}) const;
};

}  // namespace hutch

#pragma GCC visibility pop
