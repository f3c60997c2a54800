#pragma once

#include "runner/agents/agent.h"
#include "runner/e2b/output.h"

namespace hutch::runner::e2b {

// Throws a 4xx if the command can't start, and a 502 if the sandbox has ended.
ipc::Session start_session(const Agent& agent, const ipc::Spawn& request, const std::array<int, 3>& streams);
// For such a session once it has finished. Nothing if the command has ended only because its sandbox did.
std::optional<int> own_status_of(const ipc::Session& session);

// A command that E2B's protocol started. It outlives the call. Safe among threads.
class RunningProcess {
 public:
  // `details` are its `config` and `tag`, and its `end_ms` if it has a time limit.
  RunningProcess(Keeper& keeper, const Agent& agent, const ipc::Spawn& request, bool has_input,
                 boost::json::object details, CommandOutput::KeptBytes all_kept);
  // One that an earlier runner started. Its output waits a while for a reader.
  RunningProcess(Keeper& keeper, const std::string& key, Keeper::Kept kept, CommandOutput::KeptBytes all_kept);

  // Call it once, when the first reader is there.
  void follow();

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] const boost::json::object& details() const { return details_; }
  [[nodiscard]] const std::shared_ptr<CommandOutput>& output() const { return output_; }
  [[nodiscard]] bool has_ended() const { return output_->has_ended(); }
  // Nothing while it runs. One that ended with its sandbox was killed.
  [[nodiscard]] std::optional<int> wait_status() const;
  [[nodiscard]] std::string last_output() const { return output_->tail(); }
  [[nodiscard]] bool is_done() const { return is_done_; }

  void signal(int number) const { session_.signal(number); }
  // It waits while the command doesn't read, for as long as the caller does.
  void write(std::string_view bytes, bool to_terminal, Call& call);
  void close_input();
  void resize(const winsize& size);

 private:
  void deposit();
  void pump(const std::stop_token& stop, int stop_fd);
  ssize_t pass_on(size_t stream, const std::stop_token& stop);
  void check_time();

  boost::json::object details_;
  bool is_terminal_ = false;
  bool awaits_reader_ = false;
  int pid_ = 0;
  ipc::Session session_{ipc::SessionChannel()};
  std::array<sys::Fd, 2> outputs_;  // A terminal is the first, and there is no second.
  std::timed_mutex input_mutex_;
  sys::Fd input_;

  std::shared_ptr<CommandOutput> output_;
  std::mutex receipt_mutex_;
  std::optional<Keeper::Receipt> receipt_;
  std::atomic<bool> is_done_ = false;
  std::jthread thread_;
};

}  // namespace hutch::runner::e2b
