#pragma once

#include <boost/json.hpp>

#include "runner/store/database.h"
#include "sys/text.h"

namespace hutch::runner {

struct StoredEvent {
  int64_t seq = 0;
  std::string job;
  boost::json::object head;  // All of its public form but the data.
  std::string data;          // JSON, kept as the text that it came as: parsing would round an agent's numbers.

  // Its public form, with a newline.
  [[nodiscard]] std::string line() const;
};

struct EventQuery {
  int64_t after = 0;
  Strings agents;  // Any of these, as with the types.
  Strings types;   // Each may end in `*`.
  Strings labels;  // All of these, as KEY=VALUE.
  // If set, a marker after this and after the cursor is a 410, for a reader who may not know markers.
  std::optional<int64_t> refuses_markers_after;
};

struct EventPage {
  std::vector<StoredEvent> events;
  int64_t cursor = 0;  // How far it looked.
};

// Throws a 410 if retention has passed the cursor, unless that is 0.
EventPage select_events(Database& database, const EventQuery& query);
EventPage select_messages(Database& database, const std::string& agent, int64_t cursor);

}  // namespace hutch::runner
