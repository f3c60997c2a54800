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

// Later releases may add codes.
enum class ErrorCode : uint8_t {
  other,
  bad_argument,
  refused,  // The policy can't be had on this host, or a live sandbox can't change that way.
  sandbox_ended,
  not_found,  // No such draft, run or request.
  conflict,   // An apply was refused, and changed nothing.
  system,     // A call to the kernel failed; see `system_error`.
};

// Every failure of the library. The message names the cause and the fix.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(ErrorCode code, const std::string& message, int system_error = 0)
      : std::runtime_error(message), code_(code), system_error_(system_error) {}

  [[nodiscard]] ErrorCode code() const { return code_; }
  // The errno behind it, or 0.
  [[nodiscard]] int system_error() const { return system_error_; }

 private:
  ErrorCode code_ = ErrorCode::other;
  int system_error_ = 0;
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

struct TerminalSize {
  uint16_t rows = 24;
  uint16_t columns = 80;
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

  // After `exec_in_terminal`: the terminal's master, to read and write, or else -1. It stays this object's to close.
  [[nodiscard]] int terminal() const;
  void resize(TerminalSize size) const;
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

  // Returns once the command has started, or has failed to. If its input is a terminal, it gets job control and Ctrl-C.
  // This process's own terminal is in raw mode for that, until the command has ended.
  [[nodiscard]] Process exec(const Command& command, const Streams& streams = {}) const;
  // The same on a new terminal, which is all three of its streams.
  [[nodiscard]] Process exec_in_terminal(const Command& command, TerminalSize size = {}) const;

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

struct Draft {
  std::string name{};
  std::string project{};
  std::string created{};
};

struct Checkpoint {
  std::string label{};
  std::string time{};
  std::string by{};  // "hutch", "user" or "command".
};

struct DiffOptions {
  std::vector<std::string> paths{};  // Relative to the project; none is all.
  std::string from{};                // A checkpoint's label.
  bool all = false;                  // Also ignored files, and those of any size.
  int output = -1;                   // If set, the patch goes to this descriptor instead.
};

struct Diff {
  std::string patch{};
  std::vector<std::string> notes{};  // What the patch leaves out.
};

struct ApplyOptions {
  std::vector<std::string> paths{};
  bool merge = false;
  bool markers = false;          // Merge, and write conflict markers where that fails.
  bool lands_protected = false;  // Those that `paths` names. They can make the host run code.
};

struct Applied {
  size_t files = 0;
  size_t merged = 0;
  std::vector<std::string> with_markers{};
  std::vector<std::string> notes{};
  bool incomplete = false;  // Some of the draft still waits, such as commits on a branch. The notes say what.
};

// One application's configuration. Two hosts in one process share nothing.
struct Host {
  // The `hutch` that was installed with this library.
  static std::string installed_executable();

  std::string executable = installed_executable();

  // If set, even to empty helpers, it is final. If not, HUTCH_EXEC_WRAPPER and HUTCH_EXEC_KILLER
  // are read each time a sandbox is created.
  std::optional<ExecHelpers> exec{};

  // What a sandbox would get, as `hutch plan --json` prints it. It creates nothing.
  [[nodiscard]] std::string plan(const Policy& policy) const;
  [[nodiscard]] Sandbox create(const Policy& policy) const;

  // Creates a sandbox, runs one command in it, and stops it.
  [[nodiscard]] Completed run(const Policy& policy, const Command& command, const RunOptions& options = {}) const;

  // As the commands of these names. `name` is a sandbox's, live or ended. To work in a draft again, create a sandbox
  // with the options --draft and --name.
  [[nodiscard]] std::vector<Draft> drafts() const;
  [[nodiscard]] std::vector<Checkpoint> checkpoints(const std::string& name) const;
  [[nodiscard]] Diff diff(const std::string& name, const DiffOptions& options = {}) const;
  // NOLINTBEGIN(modernize-use-nodiscard): their results may well be of no interest.
  Applied apply(const std::string& name, const ApplyOptions& options = {}) const;
  std::string checkpoint(const std::string& name, const std::string& label = {}) const;
  // NOLINTEND(modernize-use-nodiscard)
  void fork(const std::string& name, const std::string& new_name, const std::string& from_label = {}) const;
  void discard(const std::string& name) const;
};

}  // namespace hutch

#pragma GCC visibility pop
