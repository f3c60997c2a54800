#pragma once

#include "runner/agents/agents.h"
#include "runner/e2b/process.h"

namespace hutch::runner::e2b {

constexpr uint16_t envd_port = 49983;

// What this protocol has going on in one live sandbox. The mutex guards it all.
struct Activity {
  struct Watcher {
    ipc::AnswerChannel channel;
    bool includes_entries = false;
  };

  // A command that is over, for a client that comes back.
  struct Ending {
    boost::json::object details;  // Its `pid`, and its `tag` if it has one.
    std::shared_ptr<CommandOutput> output;
    Clock::time_point time;
  };

  // Moves the commands that are over to `endings`, and drops the oldest of those. The mutex must be held.
  void tidy();

  std::mutex mutex;
  std::list<std::shared_ptr<RunningProcess>> processes;
  std::deque<Ending> endings;
  const CommandOutput::KeptBytes kept_bytes = std::make_shared<std::atomic<size_t>>();
  std::optional<http::Server> inner_port;
  std::map<std::string, std::shared_ptr<Watcher>> watchers;
  boost::json::array samples;
  std::pair<int64_t, uint64_t> last_cpu_sample;  // When, and how much.
};

// A live sandbox, for one request.
struct Inside {
  std::shared_ptr<Agent> agent;
  std::shared_ptr<Activity> activity;
  AgentSpec spec;
};

// The runner's agents as E2B's sandboxes: their tokens, their time limits, and pausing. Safe among threads.
class Sandboxes {
 public:
  // Takes over the processes that an earlier runner left.
  Sandboxes(Service& runner, Agents& all);

  // Nothing unless it is running or paused.
  [[nodiscard]] std::optional<AgentRecord> try_find(const std::string& id) const;
  // Throws a 404.
  [[nodiscard]] AgentRecord find(const std::string& id) const;
  [[nodiscard]] std::vector<AgentRecord> all() const;
  // For traffic: resumes it if it asked for that, and otherwise throws a 502 unless it is running.
  Inside enter(const AgentRecord& record);
  std::shared_ptr<Activity> activity_of(const Agent& agent);

  [[nodiscard]] std::string access_token(const AgentSpec& spec) const {
    return service.token.value().derived("envd " + spec.sandbox);
  }
  [[nodiscard]] std::string traffic_token(const AgentSpec& spec) const {
    return service.token.value().derived("ports " + spec.sandbox);
  }

  // A new guest. `seed` makes its files.
  AgentSpec create(AgentSpec spec, std::chrono::seconds timeout,
                   const std::function<void(const AgentSpec&)>& seed = {});
  void set_timeout(const std::string& id, std::chrono::seconds timeout, bool only_extends);
  // Both are false if it was so already.
  bool pause(const std::string& id, bool keeps_memory);
  bool resume(const std::string& id, std::chrono::seconds timeout, bool keeps_memory);

  Service& service;
  Agents& agents;
  std::function<void(const Inside&)> after_boot;  // For a guest whose processes are new. It may wait, and throw.

 private:
  // Provisions a guest. If that fails after it has started, `undo` is called.
  AgentSpec boot(AgentSpec spec, std::chrono::seconds timeout, const std::function<void(const AgentSpec&)>& seed,
                 const std::function<void(const std::string& id)>& undo);
  void note_deadline(const AgentSpec& spec);
  void expire(const std::string& id);
  void tend(const std::stop_token& stop);

  KeyedLocks pausing_;
  std::mutex mutex_;
  std::map<std::string, int64_t> deadlines_;
  std::map<std::string, std::pair<std::string, std::shared_ptr<Activity>>> activities_;  // By id, with an incarnation.
  std::jthread thread_;
};

// Safe in a host name, and too long to guess.
std::string new_id();
bool is_own_id(std::string_view text);
// An agent that was not made through this protocol has an id that can be guessed, so its ports need the token.
inline bool has_public_ports(const AgentSpec& spec) {
  return spec.is_guest && Fields(spec.e2b).part("network").flag("allowPublicTraffic", true);
}
inline bool is_paused(const AgentRecord& record) { return state_of(record.status) == AgentState::paused; }

}  // namespace hutch::runner::e2b
