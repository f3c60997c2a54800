#pragma once

#include <list>

#include "ipc/channel.h"
#include "sandbox/canceller.h"
#include "sandbox/file_streams.h"

namespace hutch::sandbox {

// The commands that init is running, each with the session of the client that asked for it.
class Commands {
 public:
  Commands(sys::EventLoop& loop, const plan::ProcessPlan& process, const ipc::InitChannel& supervisor)
      : loop_(loop), process_(process), supervisor_(supervisor), canceller_(loop, process), files_(loop) {}

  void start(const ipc::Spawn& request, std::vector<sys::Fd> descriptors);
  void start(const ipc::FileCall& call, const ipc::AnswerChannel& asker);
  void signal_all(int number);
  // From here on, no command is taken to have ended by itself.
  void note_stop(bool is_time_up) { ending_ = {.was_stopping = true, .is_timed_out = is_time_up}; }

  // Reaps every child that has exited, orphans too. Returns false if no child is left.
  bool reap();

  [[nodiscard]] bool empty() const { return commands_.empty(); }
  [[nodiscard]] bool main_has_ended() const { return main_ended_; }
  [[nodiscard]] bool killers_are_done() const { return canceller_.idle(); }
  [[nodiscard]] bool is_leader(pid_t pid) const;
  // True for a command that still runs, and for a leader.
  [[nodiscard]] bool has_started(pid_t pid) const;

 private:
  struct Command {
    uint64_t id = 0;
    bool is_main = false;
    pid_t pid = 0;

    ipc::SessionChannel client;
    ipc::SessionChannel leader;
    sys::Watch client_watch;
    sys::Watch leader_watch;
  };
  using Handle = std::list<Command>::iterator;

  void start_leader(Handle command, const ipc::Spawn& request, const std::vector<int>& streams);
  void on_news(Handle command, const ipc::SessionReceived& news);
  void end(Handle command, ipc::SessionMessage news);
  void hear_leader(Handle command);
  void hear_client(Handle command);
  void signal(const Command& command, int number);

  sys::EventLoop& loop_;
  const plan::ProcessPlan& process_;
  const ipc::InitChannel& supervisor_;
  Canceller canceller_;
  FileStreams files_;
  std::list<Command> commands_;
  std::vector<pid_t> leaders_;
  uint64_t last_id_ = 0;
  bool main_ended_ = false;
  ipc::Exited ending_;
};

}  // namespace hutch::sandbox
