#include "runner/store/store.h"

#include <sys/statvfs.h>

#include "runner/api/api_error.h"
#include "runner/store/schema.h"
#include "sys/files.h"

namespace hutch::runner {
namespace {

constexpr int64_t kept_messages = 1000;

std::string create_store_file(const std::string& directory) {
  std::string path = directory + "/runner.db";
  sys::open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  return path;
}

}  // namespace

Store::Store(const std::string& directory, ipc::Retention retention)
    : directory_(directory),
      retention_(retention),
      writer_(create_store_file(directory)),
      reader_(directory + "/runner.db") {
  prepare_schema(writer_, directory + "/runner.db");
  last_seq_ = log_.emplace(writer_, retention).last_seq();
  thread_ = std::jthread([this](const std::stop_token& stop) { write_batches(stop); });
}

int64_t Store::append(const Event& event, const Change& also) {
  int64_t seq = 0;
  write([&](Database& database) {
    seq = log_->insert(event);
    if (also) also(database, seq);
  });
  return seq;
}

bool Store::append_eventually(const Event& event, const Change& also) try {
  return append(event, also) != 0;
} catch (const ApiError&) {
  const std::scoped_lock lock(mutex_);
  backlog_.events.emplace_back(event, also);
  more_writes_.notify_one();
  return false;
}

bool Store::append_or_drop(const Event& event, const Change& also) try {
  return append(event, also) != 0;
} catch (const ApiError&) {
  const std::scoped_lock lock(mutex_);
  ++backlog_.dropped[{event.agent, event.job}];
  more_writes_.notify_one();
  return false;
}

void Store::seal(const Event& event, const Change& also) {
  append(event, [&](Database& database, int64_t seq) {
    also(database, seq);
    is_sealed_ = true;
  });
}

void Store::write(const std::function<void(Database&)>& change) {
  std::unique_lock lock(mutex_);
  auto outcome = waiting_.emplace_back(Write{.change = &change}).failure.get_future();
  lock.unlock();
  more_writes_.notify_one();
  if (const auto failure = outcome.get()) throw ApiError(503, "store_unavailable", *failure);
}

void Store::keep_message(Database& database, int64_t seq) {
  newest_message_ = seq;
  const std::string agent = database.text("SELECT agent FROM events WHERE seq = ?", {seq});
  database.run("INSERT INTO messages SELECT agent, seq, time, data FROM events WHERE seq = ?", {seq});
  database.run(
      "DELETE FROM messages WHERE agent = ?1 AND seq <= (SELECT seq FROM messages WHERE agent = ?1 ORDER BY seq DESC "
      "LIMIT 1 OFFSET ?2)",
      {agent, kept_messages});
}

void Store::write_batches(const std::stop_token& stop) {
  while (!stop.stop_requested() && !is_sealed_) {
    std::unique_lock lock(mutex_);
    // An idle runner wakes too, to remove what has grown old, or to see whether the disk has room again.
    const Milliseconds idle =
        std::min<Milliseconds>(retention_.age, failing_ ? Milliseconds(250) : std::chrono::minutes(1));
    more_writes_.wait_for(lock, stop, idle, [this] {
      return !waiting_.empty() || (!failing_ && !(backlog_.dropped.empty() && backlog_.events.empty()));
    });
    std::vector<Write> batch = std::exchange(waiting_, {});
    lock.unlock();
    if (!batch.empty() || !failing_ || has_room()) commit(batch);
  }
}

// A small write may fit where the next one will not.
bool Store::has_room() const {
  struct statvfs disk{};
  return ::statvfs(directory_.c_str(), &disk) == 0 && disk.f_bavail * disk.f_frsize > sys::mebibyte / 4;
}

void Store::catch_up(const Backlog& backlog) {
  for (const auto& [owner, count] : backlog.dropped) {
    const boost::json::object gap{{"after", log_->last_seq()}, {"before", log_->last_seq() + 1}, {"dropped", count}};
    log_->insert({owner.first, owner.second, "hutch.gap", boost::json::serialize(gap)});
  }
  for (const auto& [event, also] : backlog.events) {
    const int64_t seq = log_->insert(event);
    if (also) also(writer_, seq);
  }
  // Only a real write shows that the disk takes one.
  if (failing_) writer_.run("UPDATE runner SET rowid = rowid + 1");
}

void Store::commit(std::vector<Write>& batch) {
  std::unique_lock lock(mutex_);
  Backlog backlog = std::exchange(backlog_, {});
  lock.unlock();
  try {
    writer_.transaction([&] {
      log_->prune();  // First, so that followers get a chance at even the largest batch.
      catch_up(backlog);
      for (const auto& one : batch) (*one.change)(writer_);
    });
  } catch (const std::exception& error) {
    log_->take_back();
    newest_message_ = last_message_;
    is_sealed_ = false;
    if (!failing_.exchange(true)) sys::tell(error.what());
    lock.lock();
    for (const auto& [owner, count] : backlog.dropped) backlog_.dropped[owner] += count;
    backlog_.events.insert(backlog_.events.begin(), backlog.events.begin(), backlog.events.end());
    for (auto& one : batch) one.failure.set_value(error.what());
    return;
  }
  log_->keep();
  if (failing_.exchange(false)) sys::tell("the store can be written again");
  if (batch.empty() && log_->last_seq() == last_seq_) return;
  ++commits_;
  lock.lock();
  last_seq_ = log_->last_seq();
  const bool has_messages = last_message_.exchange(newest_message_) != newest_message_;
  lock.unlock();
  more_events_.notify_all();
  if (has_messages) more_messages_.notify_all();
  for (auto& one : batch) one.failure.set_value(std::nullopt);
}

EventPage Store::events(const EventQuery& query) {
  return read([&](Database& database) { return select_events(database, query); });
}

EventPage Store::messages_after(const std::string& agent, int64_t cursor) {
  return read([&](Database& database) { return select_messages(database, agent, cursor); });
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
  return read([&](Database& database) { return database.text("SELECT coalesce(? -> ?, 'null')", {text, path}); });
}

}  // namespace hutch::runner
