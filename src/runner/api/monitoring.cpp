#include "runner/api/monitoring.h"

namespace hutch::runner {

Reply health(const Service& service) {
  if (service.store.is_failing())
    throw ApiError(503, "store_unavailable", "the last write to the store failed; the runner's log says why");
  const char* link = service.broker_connected ? "connected" : "disconnected";
  return json_reply(200, {{"ok", true},
                          {"version", HUTCH_VERSION},
                          {"runner", service.name},
                          {"last_seq", service.store.last_seq()},
                          {"broker", service.options.broker.url.empty() ? "none" : link}});
}

Reply metrics(const Service& service, const Agents& agents) {
  std::string text = "# HELP hutch_agents Agents, by state.\n# TYPE hutch_agents gauge\n";
  const boost::json::array statuses = agents.statuses();
  std::array<size_t, agent_state_names.size()> counts{};
  for (const auto& status : statuses) ++counts.at(static_cast<size_t>(state_of(status.as_object())));
  for (size_t i = 0; i < counts.size(); ++i)
    text += sys::format("hutch_agents{{state=\"{}\"}} {}\n", agent_state_names.at(i), counts.at(i));
  const auto add = [&](const std::string& name, const std::string& help, uint64_t value) {
    text += sys::format("# HELP {0} {1}\n# TYPE {0} {2}\n{0} {3}\n", name, help,
                        name.ends_with("_total") ? "counter" : "gauge", value);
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
