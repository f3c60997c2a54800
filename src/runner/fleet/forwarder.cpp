#include "runner/fleet/forwarder.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "runner/background.h"
#include "runner/fleet/broker.h"

namespace hutch::runner {
namespace {

constexpr size_t max_forwarded_bytes = size_t{960} * 1024;  // Within NATS's default of a mebibyte.

// The stream itself says where to go on, so neither a lost acknowledgement nor an outage of any length repeats an
// event.
int64_t resume_point(Service& service, const Broker& broker) {
  const auto last = broker.last_event(event_subject(service.name, "*"));
  if (last) return sys::parse_number<int64_t>(service.store.json_at(*last, "$.seq")).value_or(0);
  return service.store.read([](Database& database) { return database.number("SELECT forwarded FROM runner"); });
}

void save_progress(Service& service) {
  log_failure_of([&] {
    service.store.write(
        [&](Database& database) { database.run("UPDATE runner SET forwarded = ?", {service.forwarded_seq.load()}); });
  });
}

std::vector<StoredEvent> unforwarded(Service& service) try {
  return service.store.events_after(service.forwarded_seq);
} catch (const ApiError&) {
  std::vector<StoredEvent> events = service.store.events_after(0);
  const boost::json::object gap{{"after", service.forwarded_seq.load()},
                                {"before", events.empty() ? service.store.last_seq() + 1 : events.front().seq}};
  sys::tell("retention removed events before the broker had them; raise the --retain limits");
  log_failure_of([&] { service.store.append({.type = "hutch.gap", .data = boost::json::serialize(gap)}); });
  return events;
}

std::string broker_form(const Service& service, StoredEvent event) {
  event.head["runner"] = service.name;
  if (event.data.size() > max_forwarded_bytes) {
    event.head["too_large"] = true;
    event.data = "null";
  }
  return event.line();
}

}  // namespace

void forward_events(Service& service, const std::stop_token& stop) {
  const auto forward = [&](const Broker& broker) {
    service.forwarded_seq = resume_point(service, broker);
    service.broker_connected = true;
    auto saved = Clock::now();
    while (!stop.stop_requested()) {
      const int64_t newest = service.store.last_seq();
      const std::vector<StoredEvent> events = unforwarded(service);
      for (const auto& event : events) {
        broker.publish(event_subject(service.name, event.job), sys::format("{}:{}", service.name, event.seq),
                       broker_form(service, event));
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
  const auto marking_outages = [&](const Broker& broker) {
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
