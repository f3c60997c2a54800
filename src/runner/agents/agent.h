#pragma once

#include "runner/agents/agent_state.h"
#include "runner/agents/main_command.h"
#include "runner/agents/usage.h"
#include "runner/api/socket_file.h"
#include "runner/policy/permitted.h"

namespace hutch::runner {

// An agent as the store has it.
struct AgentRecord {
  AgentSpec spec;
  boost::json::object status;
  MainCommand::Offsets output{};
};

// One sandbox, its socket and its main command. Safe among threads.
class Agent {
 public:
  // Provisions it, with an event of this type. If this throws, nothing is left.
  Agent(Service& service, AgentSpec spec, const Permitted& permitted, const char* type);
  // Takes over one that an earlier runner left.
  Agent(Service& service, const AgentRecord& record, Keeper::Kept sandbox);

  [[nodiscard]] AgentRecord record() const;
  [[nodiscard]] AgentState state() const;
  // With its usage.
  [[nodiscard]] boost::json::object status() const;
  [[nodiscard]] ProcessUsage process_usage() const;

  void start(const Command& command);
  // With `take`, the result holds no output.
  [[nodiscard]] Result exec(const Command& command, const RunOptions& options, const ipc::OutputSink& take = {}) const;
  // Ends the main command, if it is running.
  void stop(Milliseconds grace);
  // Waits for a main command that was started. Nothing if `stop` came first.
  std::optional<Exit> await_exit(const std::stop_token& stop);
  // Stops every process, or lets them go on.
  void set_paused(bool is_paused);
  // With every process stopped meanwhile.
  void while_frozen(const std::function<void()>& work);
  // Changes what is stored of its spec.
  void amend(const std::function<void(AgentSpec&)>& change);
  // Ends the sandbox for a quota's sake. The agent stays, with its results.
  void end_for_disk(uint64_t bytes);
  // Ends the sandbox and removes the socket. Call it once. Returns the report, or null.
  boost::json::value close(Milliseconds grace);

  // For calls to the live sandbox. Both throw a 409 once it has ended.
  ipc::ControlReceived call(const ipc::ControlMessage& message, const std::vector<int>& descriptors = {});
  [[nodiscard]] const ipc::SpawnChannel& spawner() const;
  boost::json::array requests();
  // Stores an event of this agent's, for something that has happened.
  void note(const char* type, const boost::json::value& data) const;

  [[nodiscard]] const ipc::Attached& facts() const { return link_->facts; }
  // The keeper's key for a part of it.
  [[nodiscard]] std::string key_of(const std::string& part) const { return facts().name + "/" + part; }

  const std::string id;
  const std::string job;
  uint64_t shared_bytes_at_start = 0;  // Under --agent-disk, as is the next.
  std::atomic<uint64_t> disk_bytes = 0;
  mutable std::atomic<uint64_t> activity = 0;  // Grows whenever a client starts or writes something in it.

 private:
  void serve();
  void resume_command(const AgentRecord& record);
  [[nodiscard]] boost::json::object describe() const;
  [[nodiscard]] Event event(const char* type, const boost::json::value& data) const;
  // Stores the status with its event. The mutex must be held.
  [[nodiscard]] Store::Change saving_status() const;
  void check_alive() const;
  void freeze(bool is_on) const;
  void watch_sandbox(const std::stop_token& stop, int stop_fd);
  void pass_on_news();
  void follow_command(MainCommand& command);
  [[nodiscard]] boost::json::value final_report(const Report& report) const;

  Service& service_;
  AgentSpec spec_;
  std::optional<SocketFile> socket_;
  Sandbox::State* link_ = nullptr;
  std::optional<Sandbox> sandbox_;
  RateLimit denial_rate_;
  std::mutex news_mutex_;
  uint32_t last_request_ = 0;
  std::mutex freeze_mutex_;

  mutable std::mutex mutex_;
  std::condition_variable_any exited_;
  Strings command_;
  std::optional<MainCommand> main_;
  std::optional<Exit> exit_;
  bool timed_out_ = false;
  bool ended_ = false;
  bool paused_ = false;
  mutable std::atomic<uint64_t> cpu_ms_ = 0;
  std::atomic<int64_t> output_bytes_ = 0;

  std::optional<http::Server> server_;
  std::optional<Keeper::Receipt> receipt_;
  std::jthread watcher_;
  std::jthread follower_;
};

// `exit_code`, `signal` and `error`.
boost::json::object exit_json(const Exit& exit);
// What a sandbox that ended while no runner was there has reported, or null.
boost::json::value left_report(const Service& service, const std::string& sandbox);

}  // namespace hutch::runner
