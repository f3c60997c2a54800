#pragma once

#include <atomic>
#include <boost/json/object.hpp>
#include <condition_variable>
#include <future>
#include <thread>

#include "ipc/runner_options.h"
#include "runner/store/database.h"

namespace hutch::runner {

struct Event {
  std::string agent;  // Empty for the runner's own.
  std::string job;
  std::string type;
  std::string data;  // JSON.
};

struct StoredEvent {
  int64_t seq = 0;
  std::string job;
  boost::json::object head;  // All of its public form but the data.
  std::string data;          // JSON, kept as the text that it came as: parsing would round an agent's numbers.

  // Its public form, with a newline.
  [[nodiscard]] std::string line() const;
};

// The event log, and what has to change together with it. Safe among threads. A write returns
// once it is on disk; those that wait meanwhile share the next commit.
class Store {
 public:
  using Change = std::function<void(Database&, int64_t seq)>;

  Store(const std::string& directory, ipc::Retention retention);

  // `also` is part of the same transaction.
  int64_t append(const Event& event, const Change& also = {});
  void write(const std::function<void(Database&)>& change);
  auto read(const auto& query) {
    const std::scoped_lock lock(reader_mutex_);
    return query(reader_);
  }

  // The next batch. Throws a 410 if retention has removed an event after `cursor`, unless that is 0.
  std::vector<StoredEvent> events_after(int64_t cursor);
  std::vector<StoredEvent> messages_after(const std::string& agent, int64_t cursor);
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
    std::promise<void> done;
  };

  // As of the open transaction.
  struct Tally {
    int64_t last_seq = 0;
    int64_t last_message = 0;
    int64_t pruned = 0;
    uint64_t bytes = 0;
  };

  void write_batches(const std::stop_token& stop);
  void commit(std::vector<Write>& batch);
  void prune();

  ipc::Retention retention_;
  Database writer_;
  Database reader_;
  std::mutex reader_mutex_;
  Tally tally_;
  std::mutex mutex_;
  std::vector<Write> waiting_;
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
