#include "runner/api/feeds.h"

#include "runner/api/fields.h"

namespace hutch::runner {
namespace {

struct Position {
  explicit Position(const Parameters& parameters)
      : after(parameters.number("after", 0, 0)),
        follows(parameters.flag("follow")),
        limit(parameters.number("limit", INT64_MAX, 1)) {}

  int64_t after;
  bool follows;
  int64_t limit;
};

// `await` gets the store's newest sequence number as it was before the last `read`.
void stream(Store& store, Position position, http::Stream& connection, const std::function<EventPage(int64_t)>& read,
            const std::function<void(int64_t)>& await) {
  const int64_t newest_at_start = store.last_seq();
  while (connection.is_open()) {
    // Asked before reading, so that what was stored before a stop is still sent.
    const bool stopping = connection.stop_token().stop_requested();
    const int64_t newest = store.last_seq();
    const EventPage page = read(position.after);
    if (!connection.has_begun()) connection.begin("application/x-ndjson");
    std::string lines;
    for (const auto& event : page.events) {
      if (position.limit-- > 0) lines += event.line();
    }
    connection.send(lines);
    const bool is_at_end = page.cursor == std::exchange(position.after, page.cursor);
    if (position.limit <= 0 ||
        (position.follows ? stopping && is_at_end : is_at_end || page.cursor >= newest_at_start)) {
      connection.end();
      return;
    }
    if (is_at_end) await(newest);
  }
}

}  // namespace

void stream_events(Store& store, const Request& request, http::Stream& connection) {
  const Parameters parameters(request, {"after", "follow", "limit", "gaps", "agent", "type", "label"});
  const Position position(parameters);
  EventQuery query{.agents = parameters.all("agent"), .types = parameters.all("type"), .labels = parameters.labels()};
  const bool knows_markers = parameters.flag("gaps") || position.limit != INT64_MAX || !query.agents.empty() ||
                             !query.types.empty() || !query.labels.empty();
  if (!knows_markers) query.refuses_markers_after = position.after == 0 ? store.last_seq() : 0;
  const auto read = [&](int64_t cursor) {
    query.after = cursor;
    return store.events(query);
  };
  stream(store, position, connection, read,
         [&](int64_t newest) { store.await_events(newest, connection.stop_token()); });
}

void stream_messages(Store& store, const std::string& agent, const Request& request, http::Stream& connection) {
  stream(
      store, Position(Parameters(request, {"after", "follow"})), connection,
      [&](int64_t cursor) { return store.messages_after(agent, cursor); },
      [&](int64_t newest) { store.await_messages(newest, connection.stop_token()); });
}

}  // namespace hutch::runner
