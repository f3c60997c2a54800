#include "runner/fleet/forwarder.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "runner/background.h"
#include "runner/fleet/broker.h"

namespace hutch::runner {
namespace {

// The stream itself says where to go on, so neither a lost acknowledgement nor an outage of any length repeats an
// event.
int64_t resume_point(Service& service, Broker& broker) {
  const auto last = broker.last_message(event_stream, event_subject(service.name, "*"));
  if (last) return sys::parse_number<int64_t>(service.store.json_at(last->data, "$.seq")).value_or(0);
  return service.store.read([](Database& database) { return database.number("SELECT forwarded FROM runner"); });
}

void save_progress(Service& service) {
  log_failure_of([&] {
    service.store.write(
        [&](Database& database) { database.run("UPDATE runner SET forwarded = ?", {service.forwarded_seq.load()}); });
  });
}

// A marker for what retention has removed takes the number of the last that went, so it is sent once, as they would be.
std::vector<StoredEvent> unforwarded(Service& service) {
  const int64_t after = service.forwarded_seq;
  for (;;) {
    const int64_t pruned =
        service.store.read([](Database& database) { return database.number("SELECT pruned FROM runner"); });
    if (pruned > after) {
      sys::tell("retention removed events before the broker had them; raise the --retain limits");
      StoredEvent gap{.seq = pruned,
                      .data = boost::json::serialize(boost::json::object{{"after", after}, {"before", pruned + 1}})};
      gap.head = {{"seq", pruned}, {"time_ms", unix_milliseconds()}, {"agent", nullptr}, {"type", "hutch.gap"}};
      return std::vector<StoredEvent>(1, gap);
    }
    const auto events = service.store.read([&](Database& database) {
      try {
        auto page = select_events(database, {.after = after});
        const bool is_whole = after != 0 || database.number("SELECT pruned FROM runner") == 0;
        return is_whole ? std::optional(std::move(page.events)) : std::nullopt;
      } catch (const ApiError&) {
        return std::optional<std::vector<StoredEvent>>();
      }
    });
    if (events) return *events;
  }
}

std::string broker_form(const Service& service, StoredEvent event, size_t max_bytes) {
  constexpr size_t room_for_head = 2048;
  event.head["runner"] = service.name;
  if (event.data.size() + room_for_head > max_bytes) {
    event.head["too_large"] = true;
    event.data = "null";
  }
  return event.line();
}

}  // namespace

void forward_events(Service& service, const std::stop_token& stop) {
  const auto forward = [&](Broker& broker) {
    service.forwarded_seq = resume_point(service, broker);
    service.broker_connected = true;
    auto saved = Clock::now();
    while (!stop.stop_requested()) {
      const int64_t newest = service.store.last_seq();
      const std::vector<StoredEvent> events = unforwarded(service);
      for (const auto& event : events) {
        broker.publish(event_subject(service.name, event.job), broker_form(service, event, broker.max_message_bytes()),
                       {{"Nats-Msg-Id", sys::format("{}:{}", service.name, event.seq)}});
        service.forwarded_seq = event.seq;
      }
      if (!events.empty() && Clock::now() - saved > std::chrono::seconds(10)) {
        save_progress(service);
        saved = Clock::now();
      }
      if (events.empty()) service.store.await_events(newest, stop);
      broker.check_connected();
    }
    save_progress(service);
  };
  const auto marking_outages = [&](Broker& broker) {
    try {
      forward(broker);
    } catch (const std::exception&) {
      service.broker_connected = false;
      throw;
    }
  };
  stay_connected(service.options.broker, stop, marking_outages,
                 [](const std::string& why) { sys::tell(why + "; events are kept until it is back"); });
}

void await_forwarding(const Service& service) {
  const auto deadline = Clock::now() + std::chrono::seconds(2);
  while (service.broker_connected && service.forwarded_seq < service.store.last_seq() && Clock::now() < deadline)
    rest({}, Milliseconds(5));
}

}  // namespace hutch::runner
