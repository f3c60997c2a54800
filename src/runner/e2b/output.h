#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>

#include "runner/e2b/calls.h"

namespace hutch::runner::e2b {

// The events of one command. It waits for the slowest reader. With none, its latest output is kept for the next one.
// Safe among threads.
class CommandOutput {
 public:
  // What all of one sandbox's commands have kept.
  using KeptBytes = std::shared_ptr<std::atomic<size_t>>;

  class Reader {
   public:
    explicit Reader(CommandOutput& output);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

    // From the start event to the end event. Throws a 502 if the sandbox ends first, or it is cut off.
    void pass_to(Call& call);

   private:
    friend class CommandOutput;
    CommandOutput& output_;
    std::string frames_;
    std::string sending_;
    bool is_cut_off_ = false;
  };

  CommandOutput(int pid, bool is_terminal, KeptBytes all_kept)
      : pid_(pid), is_terminal_(is_terminal), all_kept_(std::move(all_kept)) {}
  CommandOutput(const CommandOutput&) = delete;
  CommandOutput& operator=(const CommandOutput&) = delete;
  ~CommandOutput() { *all_kept_ -= kept_bytes_; }

  void await_reader(Milliseconds limit, const std::stop_token& stop);
  // `stream` is 0 or 1, for the output or the errors. It calls `meanwhile` now and then while it waits.
  void publish(size_t stream, std::string_view bytes, const std::stop_token& stop,
               const std::function<void()>& meanwhile);
  // Without a status, the command has ended only because its sandbox did. The first call counts.
  void end(std::optional<int> wait_status);
  // Tells the present readers that the sandbox is paused. The command can get others later.
  void cut_off_readers();

  [[nodiscard]] bool has_ended() const;
  [[nodiscard]] std::optional<int> wait_status() const;
  // The last 2 KiB of both streams.
  [[nodiscard]] std::string tail() const;

 private:
  [[nodiscard]] std::string data_frame(size_t stream, std::string_view bytes) const;
  void keep(const std::string& frames);

  int pid_;
  bool is_terminal_;
  KeptBytes all_kept_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::list<Reader*> readers_;
  std::deque<std::string> kept_;  // Whole frames in each.
  size_t kept_bytes_ = 0;
  bool has_dropped_ = false;
  std::string tail_;
  bool has_ended_ = false;
  std::optional<int> wait_status_;
};

}  // namespace hutch::runner::e2b
