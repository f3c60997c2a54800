#include "runner/e2b/forks.h"

#include "runner/background.h"
#include "runner/e2b/calls.h"
#include "runner/e2b/descriptions.h"

namespace hutch::runner::e2b {
namespace {

// What makes another runner create the same guest from a snapshot of it.
Request request_to_copy(const AgentSpec& spec, const std::string& snapshot, std::chrono::seconds timeout) {
  const Fields settings(spec.e2b);
  boost::json::object body{{"templateID", snapshot},
                           {"timeout", timeout.count()},
                           {"metadata", json_of(spec.labels)},
                           {"autoPause", settings.flag("auto_pause")},
                           {"autoPauseMemory", settings.flag("auto_pause_memory", true)},
                           {"autoResume", boost::json::object{{"enabled", settings.flag("auto_resume")}}}};
  for (const char* key : {"allow_internet_access", "network"}) {
    if (settings.has(key)) body[key] = spec.e2b.at(key);
  }
  return {.method = "POST",
          .target = "/sandboxes",
          .fields = {{"host", "hutch"}, {"content-type", "application/json"}},
          .body = boost::json::serialize(body)};
}

// The forks of one request. They lie on one layer.
class Litter {
 public:
  Litter(Sandboxes& sandboxes, Snapshots& snapshots, const Peers& peers, const AgentRecord& source,
         std::chrono::seconds timeout)
      : sandboxes_(sandboxes),
        snapshots_(snapshots),
        peers_(peers),
        source_(source),
        timeout_(timeout),
        layer_(sandboxes.agents.take_layer(source.spec.id)) {}
  Litter(const Litter&) = delete;
  Litter& operator=(const Litter&) = delete;
  ~Litter() {
    layer_.reset();
    if (!snapshot_.empty()) log_failure_of([&] { snapshots_.remove(snapshot_); });
    sandboxes_.agents.layers.collect();
  }

  [[nodiscard]] boost::json::value add_here() const {
    AgentSpec spec = source_.spec;
    spec.id = new_id();
    const auto seed = [&](const AgentSpec& made) { sandboxes_.agents.layers.start_state(made.sandbox, layer_); };
    return credentials_of(sandboxes_, sandboxes_.create(std::move(spec), timeout_, seed));
  }

  // Also if another runner has passed the request on, since only this one has the sandbox.
  std::optional<boost::json::value> add_elsewhere() {
    for (const auto& other : peers_.around({})) {
      try {
        const Reply reply = peers_.ask(other, request_to_copy(source_.spec, published(), timeout_));
        if (reply.status == 201) return boost::json::parse(reply.body);
      } catch (const ApiError& error) {
        sys::tell(error.what());
      }
    }
    return std::nullopt;
  }

 private:
  std::string published() {
    const std::scoped_lock lock(mutex_);
    if (snapshot_.empty()) snapshot_ = Fields(snapshots_.keep_briefly(source_, layer_)).text("snapshotID");
    return snapshot_;
  }

  Sandboxes& sandboxes_;
  Snapshots& snapshots_;
  const Peers& peers_;
  const AgentRecord& source_;
  std::chrono::seconds timeout_;
  Layers::Held layer_;
  std::mutex mutex_;
  std::string snapshot_;
};

boost::json::value add_fork(Litter& litter) try { return litter.add_here(); } catch (const ApiError& error) {
  auto made = error.status == 429 || error.status == 503 ? litter.add_elsewhere() : std::nullopt;
  if (!made) throw;
  return *std::move(made);
}

// Side by side, since each may have to wait for its template's start command.
boost::json::array add_forks(Litter& litter, size_t count) {
  constexpr size_t most_at_once = 16;
  boost::json::array results(count);
  std::atomic<size_t> next = 0;
  const auto add = [&] {
    for (size_t i = next++; i < count; i = next++) {
      try {
        results[i].emplace_object()["sandbox"] = add_fork(litter);
      } catch (const std::exception&) {
        results[i] = boost::json::object{{"error", boost::json::parse(rest_error(current_error()).body)}};
      }
    }
  };
  std::vector<std::jthread> workers;
  while (workers.size() + 1 < std::min(count, most_at_once)) workers.emplace_back(add);
  add();
  workers.clear();
  return results;
}

}  // namespace

Reply fork_sandbox(Sandboxes& sandboxes, Snapshots& snapshots, const Peers& peers, const AgentRecord& source,
                   const Request& request) {
  const Fields body(request.body, {});
  const int64_t count = body.number("count", 1, 100);
  const std::chrono::seconds timeout(body.number("timeout", 300));
  if (count == 0) throw ApiError(400, "bad_request", "count must be from 1 to 100");
  check_is_guest(source);
  if (sandboxes.agents.room() == 0 && peers.around({}).empty())
    throw ApiError(429, "too_many_agents", "this sandbox's runner has no room; kill a sandbox");
  Litter litter(sandboxes, snapshots, peers, source, timeout);
  return json_reply(201, add_forks(litter, count));
}

}  // namespace hutch::runner::e2b
