#include "runner/store/event_query.h"

#include "runner/api/api_error.h"

namespace hutch::runner {
namespace {

// The query gives seq, time, agent, job, type and data, up to `end`.
EventPage select_page(Database& database, const char* sql, const Database::Values& values, int64_t end) {
  constexpr size_t batch_bytes = size_t{256} * 1024;
  constexpr size_t head_bytes = 100;
  EventPage page{.cursor = end};
  size_t bytes = 0;
  database.run(sql, values, [&](Database::Row row) {
    const std::string agent = row.text(2);
    StoredEvent& event = page.events.emplace_back(StoredEvent{.seq = row.number(0), .job = row.text(3)});
    event.head = {{"seq", event.seq}, {"time_ms", row.number(1)}, {"agent", nullptr}, {"type", row.text(4)}};
    if (!agent.empty()) event.head["agent"] = agent;
    if (!event.job.empty()) event.head["job"] = event.job;
    event.data = row.text(5);
    bytes += head_bytes + event.data.size();
    page.cursor = bytes < batch_bytes ? std::max(end, event.seq) : event.seq;
    return bytes < batch_bytes;
  });
  return page;
}

std::string as_json_list(const Strings& words) {
  return words.empty() ? "" : boost::json::serialize(boost::json::array(words.begin(), words.end()));
}

// A filter looks at only so many at a time, since other readers wait meanwhile.
EventPage select_filtered(Database& database, const EventQuery& query, int64_t after) {
  constexpr int64_t window = 20'000;
  const int64_t end = std::min(after + window, std::max(after, database.number("SELECT max(seq) FROM events")));
  return select_page(
      database,
      "SELECT * FROM events e WHERE seq > ?1 AND seq <= ?2 "
      "AND (?3 = '' OR agent IN (SELECT value FROM json_each(?3))) "
      "AND (?4 = '' OR type = 'hutch.gap' OR EXISTS (SELECT 1 FROM json_each(?4) WHERE e.type = value OR "
      "  (value GLOB '*[*]' AND substr(e.type, 1, length(value) - 1) || '*' = value))) "
      "AND (?5 = '' OR NOT EXISTS (SELECT 1 FROM json_each(?5) WHERE NOT EXISTS (SELECT 1 FROM labels l "
      "  WHERE l.agent = e.agent AND pair = value AND since <= seq AND seq <= coalesce(until, seq)))) "
      "ORDER BY seq",
      {after, end, as_json_list(query.agents), as_json_list(query.types), as_json_list(query.labels)}, end);
}

}  // namespace

std::string StoredEvent::line() const {
  std::string text = boost::json::serialize(head);
  text.pop_back();
  return sys::format("{},\"data\":{}}}\n", text, data);
}

EventPage select_events(Database& database, const EventQuery& query) {
  EventPage page;
  const auto select = [&] {
    const int64_t pruned = database.number("SELECT pruned FROM runner");
    const int64_t trimmed = query.refuses_markers_after ? database.number("SELECT trimmed FROM runner") : 0;
    if (query.after != 0 && query.after < pruned) {
      throw ApiError(
          410, "cursor_expired",
          sys::format("retention has removed the events up to {}; resume with after=0, and raise the --retain limits",
                      pruned));
    }
    if (trimmed > std::max(query.after, query.refuses_markers_after.value_or(0))) {
      throw ApiError(
          410, "cursor_expired",
          sys::format("an agent that was over its share has lost events up to {}; to read on, add gaps=1", trimmed));
    }
    const int64_t after = std::max(query.after, pruned);
    page = query.agents.empty() && query.types.empty() && query.labels.empty()
               ? select_page(database, "SELECT * FROM events WHERE seq > ? ORDER BY seq", {after}, after)
               : select_filtered(database, query, after);
  };
  database.transaction(select, "BEGIN");
  return page;
}

EventPage select_messages(Database& database, const std::string& agent, int64_t cursor) {
  return select_page(
      database,
      "SELECT seq, time, agent, '', 'hutch.message', data FROM messages WHERE agent = ? AND seq > ? ORDER BY seq",
      {agent, cursor}, cursor);
}

}  // namespace hutch::runner
