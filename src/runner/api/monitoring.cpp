#include "runner/api/monitoring.h"

namespace hutch::runner {

namespace {

std::string usage_metrics(const Agents& agents) {
  struct Metric {
    const char* member;
    const char* name;
    const char* help;
  };
  constexpr auto all = std::to_array<Metric>({
      {"cpu_ms", "hutch_agent_cpu_seconds_total", "Processor time."},
      {"memory_bytes", "hutch_agent_memory_bytes", "Resident memory that no file backs."},
      {"sent_bytes", "hutch_agent_sent_bytes_total", "Sent through the gateway."},
      {"received_bytes", "hutch_agent_received_bytes_total", "Received through the gateway."},
      {"output_bytes", "hutch_agent_output_bytes_total", "Written by the main command."},
      {"disk_bytes", "hutch_agent_disk_bytes", "Added to the disk, under --agent-disk."},
  });
  std::vector<boost::json::object> statuses;
  for (const auto& agent : agents.live()) statuses.push_back(agent->status());
  std::string text;
  for (const auto& [member, name, help] : all) {
    text += sys::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                        std::string_view(name).ends_with("_total") ? "counter" : "gauge");
    for (const auto& status : statuses) {
      const auto* value = status.at("usage").get_object().if_contains(member);
      if (value == nullptr) continue;
      const auto amount = value->to_number<uint64_t>();
      // An id is plain text, for which JSON's quoting is Prometheus's too.
      text += sys::format(
          "{}{{agent={}}} {}\n", name, boost::json::serialize(status.at("id")),
          member == all[0].member ? sys::format("{}.{:03}", amount / 1000, amount % 1000) : std::to_string(amount));
    }
  }
  return text;
}

}  // namespace

Reply health(const Service& service) {
  if (service.is_draining) throw ApiError(503, "shutting_down", "the runner is draining");
  if (service.store.is_failing())
    throw ApiError(503, "store_unavailable", "the last write to the store failed; the runner's log says why");
  const char* link = service.broker_connected ? "connected" : "disconnected";
  return json_reply(200, {{"ok", true},
                          {"version", HUTCH_VERSION},
                          {"runner", service.name},
                          {"last_seq", service.store.last_seq()},
                          {"takes_jobs", !service.options.broker.url.empty() && !service.is_unfit},
                          {"broker", service.options.broker.url.empty() ? "none" : link}});
}

Reply metrics(const Service& service, const Agents& agents) {
  std::string text = "# HELP hutch_agents Agents, by state.\n# TYPE hutch_agents gauge\n";

  std::array<size_t, agent_state_names.size()> counts{};
  for (const auto& record : agents.records()) ++counts.at(static_cast<size_t>(state_of(record.status)));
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
    add("hutch_takes_jobs", "0 while it fails at jobs that other runners can run.", service.is_unfit ? 0 : 1);
    add("hutch_jobs_running", "Jobs taken from the queue and not yet acknowledged.", service.running_jobs);
  }
  return {.body = text + usage_metrics(agents), .content_type = "text/plain; version=0.0.4"};
}

}  // namespace hutch::runner
