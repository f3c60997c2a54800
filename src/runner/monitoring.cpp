#include "runner/monitoring.h"

namespace hutch::runner {

Reply health(const Service& service) {
  if (service.store.is_failing())
    throw ApiError(503, "store_unavailable", "the last write to the store failed; the runner's log says why");
  const char* link = service.broker_connected ? "connected" : "disconnected";
  return Reply::json(200, {{"ok", true},
                           {"version", HUTCH_VERSION},
                           {"runner", service.name},
                           {"last_seq", service.store.last_seq()},
                           {"broker", service.options.broker.url.empty() ? "none" : link}});
}

Reply metrics(const Service& service, const Agents& agents) {
  std::string text = "# HELP hutch_agents Agents, by state.\n# TYPE hutch_agents gauge\n";
  const boost::json::array statuses = agents.statuses();
  for (const std::string state : {"idle", "running", "exited", "ended", "lost"}) {
    const auto count =
        std::ranges::count_if(statuses, [&](const auto& status) { return status.at("state").as_string() == state; });
    text += "hutch_agents{state=\"" + state + "\"} " + std::to_string(count) + "\n";
  }
  const auto add = [&](const std::string& name, const std::string& help, uint64_t value) {
    text += "# HELP " + name + " " + help + "\n# TYPE " + name +
            (name.ends_with("_total") ? " counter\n" : " gauge\n") + name + " " + std::to_string(value) + "\n";
  };
  add("hutch_events_total", "Events stored, ever.", service.store.last_seq());
  add("hutch_store_commits_total", "Transactions committed.", service.store.commits());
  add("hutch_throttled_requests_total", "Agents' requests refused for their rate.", service.throttled_requests);
  if (!service.options.broker.url.empty()) {
    const int64_t forwarded = service.forwarded_seq;
    add("hutch_broker_connected", "1 while the broker is reachable.", service.broker_connected ? 1 : 0);
    add("hutch_unforwarded_events", "Events that the broker does not have yet.",
        std::max<int64_t>(service.store.last_seq() - forwarded, 0));
    add("hutch_jobs_running", "Jobs taken from the queue and not yet acknowledged.", service.running_jobs);
  }
  return {.body = text, .content_type = "text/plain; version=0.0.4"};
}

}  // namespace hutch::runner
