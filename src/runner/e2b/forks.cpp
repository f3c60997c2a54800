#include "runner/e2b/forks.h"

#include "runner/background.h"
#include "runner/e2b/calls.h"
#include "runner/e2b/descriptions.h"

namespace hutch::runner::e2b {

Reply fork_sandbox(Sandboxes& sandboxes, Snapshots& snapshots, const Peers& /*peers*/, const AgentRecord& source,
                   const Request& request) {
  const Fields body(request.body, {});
  const int64_t count = body.number("count", 1, 100);
  const std::chrono::seconds timeout(body.number("timeout", 300));
  if (count == 0) throw ApiError(400, "bad_request", "count must be from 1 to 100");
  if (sandboxes.agents.room() == 0)
    throw ApiError(429, "too_many_agents", "this sandbox's runner has no room; kill a sandbox");
  const auto snapshot = snapshots.take(source, SnapshotOptions{.is_listed = false, .is_for_fleet = false});
  boost::json::array results;
  for (int64_t i = 0; i < count; ++i) {
    try {
      AgentSpec spec = source.spec;
      spec.id = new_id();
      results.push_back(boost::json::object{
          {"sandbox", credentials_of(sandboxes, snapshots.create(snapshot, std::move(spec), timeout))}});
    } catch (const std::exception&) {
      results.push_back(boost::json::object{{"error", boost::json::parse(rest_error(current_error()).body)}});
    }
  }
  log_failure_of([&] { snapshots.remove(Fields(snapshot).text("snapshotID")); });
  return json_reply(201, results);
}

}  // namespace hutch::runner::e2b
