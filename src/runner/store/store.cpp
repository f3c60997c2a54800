#include "runner/store/store.h"

#include <fcntl.h>

#include <boost/json/serialize.hpp>

#include "plan/json.h"
#include "runner/api/api_error.h"
#include "runner/store/schema.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

constexpr size_t batch_bytes = size_t{256} * 1024;
constexpr int64_t kept_messages = 1000;

std::string create_store_file(const std::string& directory) {
  std::string path = directory + "/runner.db";
  sys::open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  return path;
}

int64_t unix_milliseconds() {
  return std::chrono::floor<Milliseconds>(std::chrono::system_clock::now()).time_since_epoch().count();
}

// The query gives seq, time, agent, job, type and data.
std::vector<StoredEvent> select_events(Database& database, const char* sql, const Database::Values& values) {
  std::vector<StoredEvent> events;
  size_t bytes = 0;
  database.run(sql, values, [&](Database::Row row) {
    const std::string agent = row.text(2);
    StoredEvent& event = events.emplace_back(StoredEvent{.seq = row.number(0), .job = row.text(3)});
    event.head = {{"seq", event.seq}, {"time_ms", row.number(1)}, {"agent", nullptr}, {"type", row.text(4)}};
    if (!agent.empty()) event.head["agent"] = agent;
    if (!event.job.empty()) event.head["job"] = event.job;
    event.data = row.text(5);
    constexpr size_t head_bytes = 100;
    bytes += head_bytes + event.data.size();
    return bytes < batch_bytes;
  });
  return events;
}

}  // namespace

std::string StoredEvent::line() const {
  std::string text = boost::json::serialize(head);
  text.pop_back();
  return sys::format("{},\"data\":{}}}\n", text, data);
}

Store::Store(const std::string& directory, ipc::Retention retention)
    : retention_(retention), writer_(create_store_file(directory)), reader_(directory + "/runner.db") {
  prepare_schema(writer_, directory + "/runner.db");
  tally_.pruned = writer_.number("SELECT pruned FROM runner");
  tally_.last_seq = std::max(tally_.pruned, writer_.number("SELECT max(seq) FROM events"));
  tally_.bytes = writer_.number("SELECT sum(length(CAST(data AS BLOB))) FROM events");
  last_seq_ = tally_.last_seq;
  thread_ = std::jthread([this](const std::stop_token& stop) { write_batches(stop); });
}

int64_t Store::append(const Event& event, const Change& also) {
  int64_t seq = 0;
  write([&](Database& database) {
    seq = ++tally_.last_seq;
    tally_.bytes += event.data.size();
    database.run("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)",
                 {seq, unix_milliseconds(), event.agent, event.job, event.type, event.data});
    if (also) also(database, seq);
  });
  return seq;
}

void Store::write(const std::function<void(Database&)>& change) {
  std::unique_lock lock(mutex_);
  std::future<void> done = waiting_.emplace_back(Write{.change = &change}).done.get_future();
  lock.unlock();
  more_writes_.notify_one();
  try {
    done.get();
  } catch (const std::exception& error) {
    throw ApiError(503, "store_unavailable", error.what());
  }
}

void Store::keep_message(Database& database, int64_t seq) {
  tally_.last_message = seq;
  const std::string agent = database.text("SELECT agent FROM events WHERE seq = ?", {seq});
  database.run("INSERT INTO messages SELECT agent, seq, time, data FROM events WHERE seq = ?", {seq});
  database.run(
      "DELETE FROM messages WHERE agent = ?1 AND seq <= (SELECT seq FROM messages WHERE agent = ?1 ORDER BY seq DESC "
      "LIMIT 1 OFFSET ?2)",
      {agent, kept_messages});
}

void Store::write_batches(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    // An idle runner wakes too, to remove what has grown old.
    more_writes_.wait_for(lock, stop, std::min<Milliseconds>(retention_.age, std::chrono::minutes(1)),
                          [this] { return !waiting_.empty(); });
    std::vector<Write> batch = std::exchange(waiting_, {});
    lock.unlock();
    commit(batch);
  }
}

void Store::commit(std::vector<Write>& batch) {
  const Tally before = tally_;
  try {
    writer_.transaction([&] {
      prune();  // First, so that followers get a chance at even the largest batch.
      for (const auto& one : batch) (*one.change)(writer_);
    });
  } catch (const std::exception& error) {
    tally_ = before;
    if (!failing_.exchange(true)) sys::tell(error.what());
    for (auto& one : batch) one.done.set_exception(std::current_exception());
    return;
  }
  if (batch.empty()) return;
  failing_ = false;
  ++commits_;
  {
    const std::scoped_lock lock(mutex_);
    last_seq_ = tally_.last_seq;
    last_message_ = tally_.last_message;
  }
  more_events_.notify_all();
  if (tally_.last_message != before.last_message) more_messages_.notify_all();
  for (auto& one : batch) one.done.set_value();
}

void Store::prune() {
  const int64_t before = tally_.pruned;
  const int64_t oldest = unix_milliseconds() - retention_.age.count();
  writer_.run("SELECT seq, time, length(CAST(data AS BLOB)) FROM events ORDER BY seq", {}, [&](Database::Row row) {
    const bool is_over =
        static_cast<uint64_t>(tally_.last_seq - tally_.pruned) >= retention_.events || tally_.bytes > retention_.bytes;
    if (!is_over && row.number(1) >= oldest) return false;
    tally_.pruned = row.number(0);
    tally_.bytes -= row.number(2);
    return true;
  });
  if (tally_.pruned == before) return;
  writer_.run("DELETE FROM events WHERE seq <= ?", {tally_.pruned});
  writer_.run("UPDATE runner SET pruned = ?", {tally_.pruned});
}

std::vector<StoredEvent> Store::events_after(int64_t cursor) {
  const std::scoped_lock lock(reader_mutex_);
  auto events = select_events(reader_, "SELECT * FROM events WHERE seq > ? ORDER BY seq", {cursor});
  const int64_t pruned = events.empty() ? reader_.number("SELECT pruned FROM runner") : events.front().seq - 1;
  if (cursor != 0 && cursor < pruned) {
    throw ApiError(
        410, "cursor_expired",
        sys::format("retention has removed the events up to {}; resume with after=0, and raise the --retain limits",
                    pruned));
  }
  return events;
}

std::vector<StoredEvent> Store::messages_after(const std::string& agent, int64_t cursor) {
  const std::scoped_lock lock(reader_mutex_);
  return select_events(
      reader_,
      "SELECT seq, time, agent, '', 'hutch.message', data FROM messages WHERE agent = ? AND seq > ? ORDER BY seq",
      {agent, cursor});
}

void Store::await_events(int64_t cursor, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  more_events_.wait_for(lock, stop, std::chrono::seconds(1), [&] { return last_seq_ > cursor; });
}

void Store::await_messages(int64_t cursor, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  more_messages_.wait_for(lock, stop, std::chrono::seconds(1), [&] { return last_message_ > cursor; });
}

std::string Store::json_at(const std::string& text, std::string_view path) {
  const std::scoped_lock lock(reader_mutex_);
  return reader_.text("SELECT coalesce(? -> ?, 'null')", {text, path});
}

}  // namespace hutch::runner
