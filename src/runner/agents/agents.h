#pragma once

#include "runner/agents/agent.h"
#include "runner/agents/layers.h"

namespace hutch::runner {

constexpr Milliseconds default_grace{5000};

// Every agent of one runner, by id. Safe among threads.
class Agents {
 public:
  // Takes over the sandboxes that were kept, and reports the other agents of a runner that crashed as lost.
  explicit Agents(Service& service);

  // `seed` makes the draft or the files that it starts from. It gets the spec as that has been completed.
  std::shared_ptr<Agent> provision(AgentSpec spec, const std::function<void(const AgentSpec&)>& seed = {});
  // Throws a 404 for an unknown id, and a 409 for one that has no sandbox.
  std::shared_ptr<Agent> find(const std::string& id) const;
  // These two are empty instead.
  [[nodiscard]] std::shared_ptr<Agent> try_find(const std::string& id) const;
  [[nodiscard]] std::optional<AgentRecord> try_record(const std::string& id) const;
  // These two throw only the 404.
  [[nodiscard]] AgentRecord record(const std::string& id) const;
  [[nodiscard]] boost::json::object status(const std::string& id) const;
  [[nodiscard]] std::vector<AgentRecord> records() const;
  [[nodiscard]] std::vector<std::shared_ptr<Agent>> live() const;
  // How many more --max-agents permits.
  [[nodiscard]] size_t room() const;

  // Ends a guest's sandbox, and keeps its files; provisioning its spec again resumes it.
  void suspend(const std::string& id, Milliseconds grace);
  // Also for one without a sandbox.
  void amend(const std::string& id, const std::function<void(AgentSpec&)>& change);
  // Returns `id`, `removed` and the sandbox's `report`. An unknown id is no error.
  boost::json::object remove(const std::string& id, Milliseconds grace, bool discards_draft = false);
  // Removes every live agent, or suspends it if it is a guest.
  void close(Milliseconds grace);

  // Keeps the agent from being removed or replaced meanwhile.
  [[nodiscard]] auto hold(const std::string& id) { return std::make_unique<KeyedLocks::Hold>(ids_, id); }
  // A layer of an agent's own state as it is now. Its processes are stopped meanwhile.
  [[nodiscard]] Layers::Held take_layer(const std::string& id);

  Layers layers;

 private:
  void recover(AgentRecord record);
  void sweep();
  // Removes what only its sandbox needed. Returns the store's part of that.
  [[nodiscard]] Store::Change retire(const AgentRecord& record);

  Service& service_;
  KeyedLocks ids_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Agent>> live_;  // Null while it is being provisioned.
  std::map<std::string, AgentRecord> dormant_;          // Those without a sandbox.
};

// No error if there is none.
void discard_draft(const Service& service, const std::string& name);

}  // namespace hutch::runner
