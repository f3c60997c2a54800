#include "runner/agents/housekeeping.h"

#include <numeric>

#include "runner/agents/own_files.h"
#include "runner/background.h"

namespace hutch::runner {
namespace {

class DiskWatch {
 public:
  void check(const Service& service, const Agents& agents) {
    std::map<std::string, Seen> seen;
    for (const auto& agent : agents.live()) {
      if (agent->state() == AgentState::ended) continue;
      Seen& last = seen[agent->facts().name] = seen_[agent->facts().name];
      // Writing takes little processor time, but an agent without a process can't have gone on with it.
      const ProcessUsage usage = agent->process_usage();
      const uint64_t activity = agent->activity;
      if (last.is_ended || (usage.processes == 0 && last.was_idle && activity == last.activity)) continue;
      last = {.activity = activity, .was_idle = usage.processes == 0};
      log_failure_of([&] {
        const uint64_t bytes = measure_disk(service, *agent);
        last.is_ended = bytes > service.options.agent_disk;
        if (last.is_ended) agent->end_for_disk(bytes);
      });
    }
    seen_ = std::move(seen);
  }

 private:
  struct Seen {
    uint64_t activity = 0;
    bool was_idle = false;
    bool is_ended = false;
  };

  std::map<std::string, Seen> seen_;
};

void discard_old_drafts(Service& service) {
  Strings names;
  service.store.read([&](Database& database) {
    database.run("SELECT name FROM drafts WHERE removed < ? LIMIT 50",
                 {unix_milliseconds() - service.options.retention.drafts.count()},
                 [&](Database::Row row) { return !names.emplace_back(row.text(0)).empty(); });
  });
  for (const auto& name : names) {
    try {
      discard_draft(service, name);
    } catch (const Error& error) {
      // Someone has gone on with it, so it is theirs now.
      sys::tell(sys::format("the draft {} was left in place: {}", name, error.what()));
    }
    service.store.write([&](Database& database) { database.run("DELETE FROM drafts WHERE name = ?", {name}); });
  }
}

}  // namespace

uint64_t measure_disk(const Service& service, Agent& agent) {
  sys::Paths places = agent.facts().own_places;
  if (service.options.agent_disk != 0)
    places.insert(places.end(), agent.facts().shared_places.begin(), agent.facts().shared_places.end());
  const std::vector<uint64_t> sizes = measure_files(service, places);
  const auto shared = sizes.begin() + std::ssize(agent.facts().own_places);
  const uint64_t start = agent.shared_bytes_at_start;
  return agent.disk_bytes = std::accumulate(sizes.begin(), shared, uint64_t{0}) +
                            std::max(std::accumulate(shared, sizes.end(), uint64_t{0}), start) - start;
}

void keep_house(Service& service, Agents& agents, const std::stop_token& stop) {
  for (DiskWatch disks; !stop.stop_requested();) {
    const auto began = Clock::now();
    log_failure_of([&] { service.keeper.revive(); });
    if (service.options.agent_disk != 0) log_failure_of([&] { disks.check(service, agents); });
    if (service.options.retention.drafts.count() != 0 && !service.store.is_failing())
      log_failure_of([&] { discard_old_drafts(service); });
    // However large the trees are, this takes no more than a fifth of a processor.
    rest(stop, std::max(Milliseconds(500), 4 * std::chrono::ceil<Milliseconds>(Clock::now() - began)));
  }
}

}  // namespace hutch::runner
