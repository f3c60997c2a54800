#pragma once

#include <atomic>
#include <mutex>

#include "client/terminal_relay.h"
#include "hutch/hutch.h"
#include "ipc/capture.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch {

struct Process::State {
  explicit State(ipc::Session started) : session(std::move(started)) {}

  ipc::Session session;
  std::mutex mutex;  // For reading news. Signals need none.
  std::unique_ptr<client::TerminalRelay> relay;
};

struct Sandbox::State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  // Reads one message from the supervisor. The mutex must be held.
  // Returns it if it is the answer to a call.
  std::optional<ipc::ControlReceived> hear_supervisor();
  // Sends a message, and waits for its answer.
  ipc::ControlReceived call(const ipc::ControlMessage& message, const std::vector<int>& descriptors = {});
  // For a channel that another process owned: drops the answers that were meant for it.
  void resume();
  void hear_pending();

  sys::Child supervisor;  // Empty after `resume`.
  sys::Path executable;   // hutch's. Empty after `resume` too, whose caller has no terminal.
  ipc::ControlChannel channel;
  ipc::SpawnChannel spawner;
  ipc::Attached facts;
  std::atomic<uint64_t> bytes_sent = 0;
  std::atomic<uint64_t> bytes_received = 0;
  std::atomic<bool> was_asked = false;  // A request has come since this was last cleared.
  sys::Fd news_kept;  // If set, an eventfd. Any thread may read news, and the channel then wakes no other.
  std::optional<int64_t> awaited_nonce;

  std::mutex mutex;
  std::vector<Denial> denials;
  std::optional<Report> report;
};

namespace client {

// Internal errors become the public type at the library's edge.
template <class Body>
auto at_edge(Body body) {
  try {
    return body();
  } catch (const sys::Error& error) {
    throw Error(error.code() != 0 ? ErrorCode::system : ErrorCode::other, error.what(), error.code());
  }
}

// `embedding` is a file with the runner's additions, or -1.
std::unique_ptr<Sandbox::State> launch(const Host& host, const Policy& policy, int embedding = -1);
ipc::Spawn request_for(const Command& command, bool contained = false);
Result collect(const ipc::SpawnChannel& spawner, const ipc::Spawn& request, const RunOptions& options,
               const ipc::OutputSink& take = {});
plan::Grants grants_of(const Strings& options);

struct Answer {
  int status = 0;
  std::string output;
  Strings remarks;  // Its lines on standard error.

  [[nodiscard]] std::string complaint() const;
};
// Runs one of hutch's commands.
Answer ask_hutch(const Host& host, Strings arguments);

void check_no_nul(const Strings& words);
Exit exit_of(int wait_status, std::string start_error, Strings warnings);

}  // namespace client
}  // namespace hutch
