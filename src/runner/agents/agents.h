#pragma once

#include "runner/agents/agent.h"

namespace hutch::runner {

// Every agent of one runner, by id. Safe among threads.
class Agents {
 public:
  // Reports the agents of a runner that crashed as lost, and removes their sockets.
  explicit Agents(Service& service);

  std::shared_ptr<Agent> provision(const AgentSpec& spec);
  // Throws a 404 for an unknown id, and a 409 for one that was lost.
  std::shared_ptr<Agent> find(const std::string& id) const;
  [[nodiscard]] boost::json::object status(const std::string& id) const;
  [[nodiscard]] boost::json::array statuses() const;
  // Returns `id`, `removed` and the sandbox's `report`. An unknown id is no error.
  boost::json::object remove(const std::string& id, Milliseconds grace);
  // Removes every live agent, and refuses new ones.
  void close(Milliseconds grace);
  // Keeps the agent from being removed or replaced meanwhile.
  [[nodiscard]] auto hold(const std::string& id) { return std::make_unique<KeyedLocks::Hold>(ids_, id); }

 private:
  void recover();

  Service& service_;
  KeyedLocks ids_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Agent>> live_;  // Null while it is being provisioned.
  std::map<std::string, boost::json::object> lost_;
  bool closed_ = false;
};

}  // namespace hutch::runner
