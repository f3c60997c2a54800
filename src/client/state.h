#pragma once

#include <mutex>

#include "hutch/hutch.h"
#include "ipc/session.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch {

struct Process::State {
  explicit State(ipc::Session started) : session(std::move(started)) {}

  ipc::Session session;
  std::mutex mutex;  // For reading news. Signals need none.
};

struct Sandbox::State {
  State() = default;
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  // Reads one message from the supervisor. The mutex must be held.
  // Returns it if it is the answer to a call.
  std::optional<ipc::Message> hear_supervisor();
  // Sends a message, and waits for its answer.
  ipc::Message call(const ipc::Message& message);
  void hear_pending();

  sys::Child supervisor;
  ipc::Channel channel;
  ipc::Channel spawner;

  std::string name;
  std::string project;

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
    throw Error(error.what());
  }
}

void check_no_nul(const Strings& words);
Exit exit_of(int wait_status, std::string start_error, Strings warnings);

}  // namespace client
}  // namespace hutch
