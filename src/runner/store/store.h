#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <thread>

#include "runner/store/event_log.h"
#include "runner/store/event_query.h"

namespace hutch::runner {

// The event log, and what has to change together with it. Safe among threads. A write returns
// once it is on disk; those that wait meanwhile share the next commit.
class Store {
 public:
  using Change = std::function<void(Database&, int64_t seq)>;

  Store(const std::string& directory, ipc::Retention retention);

  // `also` is part of the same transaction. Both throw a 503 if it fails.
  int64_t append(const Event& event, const Change& also = {});
  void write(const std::function<void(Database&)>& change);
  // For what has happened whether or not it can be stored. If it can't, these return false; then the first is
  // stored as soon as possible, so `also` must own what it uses, and for the second there is a hutch.gap.
  bool append_eventually(const Event& event, const Change& also = {});
  bool append_or_drop(const Event& event, const Change& also = {});
  // The last event: any later write waits for good. It is for a process that is about to exit.
  void seal(const Event& event, const Change& also);

  auto read(const auto& query) {
    const std::scoped_lock lock(reader_mutex_);
    return query(reader_);
  }
  EventPage events(const EventQuery& query);
  EventPage messages_after(const std::string& agent, int64_t cursor);
  // Call it in the transaction of the message's event.
  void keep_message(Database& database, int64_t seq);

  // Each returns when there may be something after `cursor`, or within a second.
  void await_events(int64_t cursor, const std::stop_token& stop);
  void await_messages(int64_t cursor, const std::stop_token& stop);

  // A member of a valid JSON text, or `$` for all of it, on one line. Numbers keep every digit.
  std::string json_at(const std::string& text, std::string_view path);

  [[nodiscard]] int64_t last_seq() const { return last_seq_; }
  [[nodiscard]] uint64_t commits() const { return commits_; }
  [[nodiscard]] bool is_failing() const { return failing_; }

 private:
  struct Write {
    const std::function<void(Database&)>* change;
    std::promise<std::optional<std::string>> failure;
  };
  // What waits for the disk to take writes again.
  struct Backlog {
    std::map<std::pair<std::string, std::string>, uint64_t> dropped;  // By agent and job.
    std::vector<std::pair<Event, Change>> events;
  };

  void write_batches(const std::stop_token& stop);
  void commit(std::vector<Write>& batch);
  void catch_up(const Backlog& backlog);
  [[nodiscard]] bool has_room() const;

  std::string directory_;
  ipc::Retention retention_;
  Database writer_;
  Database reader_;
  std::mutex reader_mutex_;
  std::optional<EventLog> log_;
  int64_t newest_message_ = 0;

  std::mutex mutex_;
  std::vector<Write> waiting_;
  Backlog backlog_;
  bool is_sealed_ = false;
  std::condition_variable_any more_writes_;
  std::condition_variable_any more_events_;
  std::condition_variable_any more_messages_;
  std::atomic<int64_t> last_seq_ = 0;
  std::atomic<int64_t> last_message_ = 0;
  std::atomic<uint64_t> commits_ = 0;
  std::atomic<bool> failing_ = false;
  std::jthread thread_;
};

}  // namespace hutch::runner
