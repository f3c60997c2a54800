#pragma once

#include "runner/agents/agent_state.h"
#include "runner/agents/main_command.h"
#include "runner/api/agent_api.h"
#include "runner/api/socket_file.h"

namespace hutch::runner {

// One sandbox, its socket and its main command. Safe among threads.
class Agent {
 public:
  // Provisions it. If this throws, nothing is left.
  Agent(Service& service, AgentSpec spec, const Policy& policy);

  [[nodiscard]] boost::json::object status() const;
  void start(const Command& command);
  [[nodiscard]] Result exec(const Command& command, const RunOptions& options) const;
  // Ends the main command, if it is running.
  void stop(Milliseconds grace);
  // Waits for a main command that was started. Nothing if `stop` came first.
  std::optional<Exit> await_exit(const std::stop_token& stop);
  // Ends the sandbox and removes the socket. Call it once.
  Report close(Milliseconds grace);

  [[nodiscard]] const AgentSpec& spec() const { return spec_; }

 private:
  [[nodiscard]] boost::json::object describe() const;
  [[nodiscard]] Event event(const char* type, const boost::json::value& data) const;
  // Stores the event and the status together. The mutex must be held.
  void record(const char* type, const boost::json::value& data);
  void check_alive() const;
  void watch_sandbox(const std::stop_token& stop, int stop_fd);
  void pass_on_denials();
  void follow_command(MainCommand& command);

  Service& service_;
  AgentSpec spec_;
  std::optional<SocketFile> socket_;
  Sandbox sandbox_;
  RateLimit denial_rate_;
  mutable std::mutex mutex_;
  std::condition_variable_any exited_;
  Strings command_;
  std::optional<MainCommand> main_;
  std::optional<Exit> exit_;
  bool ended_ = false;
  std::optional<http::Server> server_;
  std::jthread watcher_;
  std::jthread follower_;
};

// `exit_code`, `signal` and `error`.
boost::json::object exit_json(const Exit& exit);

}  // namespace hutch::runner
