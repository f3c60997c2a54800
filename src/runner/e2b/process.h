#pragma once

#include <list>

#include "runner/agents/agent.h"
#include "runner/e2b/calls.h"

namespace hutch::runner::e2b {

// A command that E2B's protocol started. It outlives the call. Safe among threads.
class RunningProcess {
 public:
  // Gets the output from when it is made. The command waits for the slowest reader; with none, output is dropped.
  class Reader {
   public:
    explicit Reader(RunningProcess& process);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // From the start event to the end event.
    void pass_to(Call& call);

   private:
    friend class RunningProcess;
    RunningProcess& process_;
    std::string frames_;
  };

  // `details` are its `config` and `tag`, and its `end_ms` if it has a time limit.
  RunningProcess(Keeper& keeper, const Agent& agent, const ipc::Spawn& request, bool has_input,
                 boost::json::object details);
  // One that an earlier runner started. Its output waits a while for a reader.
  RunningProcess(Keeper& keeper, const std::string& key, Keeper::Kept kept);

  // Call it once, when the first reader is there.
  void follow();

  [[nodiscard]] int pid() const { return pid_; }
  [[nodiscard]] const boost::json::object& details() const { return details_; }
  [[nodiscard]] bool has_ended() const;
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
  void publish(const boost::json::object& event, const std::stop_token& stop);
  void check_time();

  boost::json::object details_;
  bool is_terminal_ = false;
  bool awaits_reader_ = false;
  int pid_ = 0;
  ipc::Session session_{ipc::SessionChannel()};
  std::array<sys::Fd, 2> outputs_;  // A terminal is the first, and there is no second.
  std::timed_mutex input_mutex_;
  sys::Fd input_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Reader*> readers_;
  std::string last_frame_;  // Empty until it has ended.
  std::optional<Keeper::Receipt> receipt_;
  std::atomic<bool> is_done_ = false;
  std::jthread thread_;
};

}  // namespace hutch::runner::e2b
