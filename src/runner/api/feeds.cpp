#include "runner/api/feeds.h"

namespace hutch::runner {
namespace {

struct Position {
  int64_t after = 0;
  bool follow = false;
};

Position position_of(const Request& request) {
  Position position;
  for (const auto& [name, value] : request.query) {
    if (name == "after") {
      position.after = sys::parse_number<int64_t>(value).value_or(-1);
      if (position.after < 0)
        throw ApiError(400, "bad_request", "after must be a sequence number, or 0 for the oldest");
    } else if (name == "follow" && sys::contains({"0", "1", "false", "true"}, value)) {
      position.follow = value == "1" || value == "true";
    } else {
      throw ApiError(
          400, "bad_request",
          sys::format("cannot use the parameter {}={}; this route takes after=SEQ and follow=1", name, value));
    }
  }
  return position;
}

// `await` gets the store's newest sequence number as it was before the last `read`.
void stream(Store& store, const Request& request, http::Stream& connection,
            const std::function<std::vector<StoredEvent>(int64_t)>& read, const std::function<void(int64_t)>& await) {
  Position position = position_of(request);
  const int64_t newest_at_start = store.last_seq();
  while (connection.is_open()) {
    // Asked before reading, so that what was stored before a stop is still sent.
    const bool stopping = connection.stop_token().stop_requested();
    const int64_t newest = store.last_seq();
    const std::vector<StoredEvent> events = read(position.after);
    if (!connection.has_begun()) connection.begin("application/x-ndjson");
    std::string lines;
    for (const auto& event : events) lines += event.line();
    connection.send(lines);
    if (!events.empty()) position.after = events.back().seq;
    if (position.follow ? stopping && events.empty() : events.empty() || position.after >= newest_at_start) {
      connection.end();
      return;
    }
    if (events.empty()) await(newest);
  }
}

}  // namespace

void stream_events(Store& store, const Request& request, http::Stream& connection) {
  stream(
      store, request, connection, [&](int64_t cursor) { return store.events_after(cursor); },
      [&](int64_t newest) { store.await_events(newest, connection.stop_token()); });
}

void stream_messages(Store& store, const std::string& agent, const Request& request, http::Stream& connection) {
  stream(
      store, request, connection, [&](int64_t cursor) { return store.messages_after(agent, cursor); },
      [&](int64_t newest) { store.await_messages(newest, connection.stop_token()); });
}

}  // namespace hutch::runner
