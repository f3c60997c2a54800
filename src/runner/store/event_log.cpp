#include "runner/store/event_log.h"

#include <boost/json.hpp>

namespace hutch::runner {

int64_t unix_milliseconds() {
  return std::chrono::floor<Milliseconds>(std::chrono::system_clock::now()).time_since_epoch().count();
}

EventLog::EventLog(Database& database, ipc::Retention retention) : database_(database), retention_(retention) {
  now_.last_seq =
      std::max(database.number("SELECT pruned FROM runner"), database.number("SELECT max(seq) FROM events"));
  database.run("SELECT agent, length(CAST(data AS BLOB)) FROM events", {}, [&](Database::Row row) {
    count(row.text(0), 1, row.number(1));
    return true;
  });
  keep();
}

void EventLog::count(const std::string& agent, int64_t events, int64_t bytes) {
  Load& load = loads_[agent];
  committed_loads_.try_emplace(agent, load);
  for (Load* sum : {&load, &now_.load}) {
    sum->events += events;
    sum->bytes += bytes;
  }
  if (!agent.empty() && is_over_share(load)) noisy_.insert(agent);
}

bool EventLog::is_full() const {
  return static_cast<uint64_t>(now_.load.events) >= retention_.events ||
         static_cast<uint64_t>(now_.load.bytes) > retention_.bytes;
}

// However small the store, a share has room for an agent's life cycle.
bool EventLog::is_over_share(const Load& load) const {
  const auto exceeds = [this](int64_t amount, int64_t least, uint64_t whole) {
    return amount > least && static_cast<double>(amount) * 100 >
                                 static_cast<double>(whole) * static_cast<double>(retention_.agent_percent);
  };
  return exceeds(load.events, 24, retention_.events) || exceeds(load.bytes, 32768, retention_.bytes);
}

int64_t EventLog::insert(const Event& event) {
  database_.run("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)",
                {++now_.last_seq, unix_milliseconds(), event.agent, event.job, event.type, event.data});
  count(event.agent, 1, std::ssize(event.data));
  return now_.last_seq;
}

// The last event that goes becomes the marker, and takes over the span of an earlier one.
void EventLog::trim(const std::string& agent) {
  constexpr int64_t most_marker_bytes = 64;
  count(agent, 1, most_marker_bytes);
  Load& load = loads_.at(agent);
  const int64_t start = load.marker;
  std::optional<int64_t> after;
  database_.run(
      "SELECT seq, length(CAST(data AS BLOB)), iif(type = 'hutch.gap', data ->> 'after', seq - 1) FROM events "
      "WHERE seq >= ? AND agent = ? ORDER BY seq",
      {start, agent}, [&](Database::Row row) {
        if (!after) after = row.number(2);
        load.marker = row.number(0);
        count(agent, -1, -row.number(1));
        return is_full() && is_over_share(load);
      });
  const std::string data =
      boost::json::serialize(boost::json::object{{"after", after.value_or(0)}, {"before", load.marker + 1}});
  count(agent, 0, std::ssize(data) - most_marker_bytes);
  database_.run("DELETE FROM events WHERE seq >= ? AND seq < ? AND agent = ?", {start, load.marker, agent});
  database_.run("UPDATE events SET type = 'hutch.gap', data = ? WHERE seq = ?", {data, load.marker});
  database_.run("UPDATE runner SET trimmed = max(trimmed, ?)", {load.marker});
}

void EventLog::prune() {
  std::erase_if(noisy_,
                [this](const auto& agent) { return !loads_.contains(agent) || !is_over_share(loads_.at(agent)); });
  for (const auto& agent : std::set(noisy_)) {
    if (is_full()) trim(agent);
  }
  int64_t last = 0;
  const int64_t oldest = unix_milliseconds() - retention_.age.count();
  database_.run("SELECT seq, time, length(CAST(data AS BLOB)), agent FROM events ORDER BY seq", {},
                [&](Database::Row row) {
                  if (!is_full() && row.number(1) >= oldest) return false;
                  last = row.number(0);
                  count(row.text(3), -1, -row.number(2));
                  return true;
                });
  if (last == 0) return;
  database_.run("DELETE FROM events WHERE seq <= ?", {last});
  database_.run("DELETE FROM labels WHERE until <= ?", {last});
  database_.run("UPDATE runner SET pruned = ?", {last});
}

void EventLog::keep() {
  for (const auto& entry : std::exchange(committed_loads_, {})) {
    if (loads_.at(entry.first).events == 0) loads_.erase(entry.first);
  }
  committed_ = now_;
}

void EventLog::take_back() {
  for (const auto& [agent, load] : committed_loads_) loads_[agent] = load;
  now_ = committed_;
  keep();
}

}  // namespace hutch::runner
