#pragma once

#include "runner/fleet/fitness.h"
#include "runner/fleet/job.h"
#include "runner/fleet/job_records.h"
#include "runner/fleet/roster.h"

namespace hutch::runner {

// Takes jobs from the fleet's queues, up to the capacity, and answers for them.
class QueueWorker {
 public:
  QueueWorker(Service& service, Agents& agents, Roster& roster);

  // Until `stop`. Then, without --keep-agents, it hands the unfinished ones back.
  void work(const std::stop_token& stop);

 private:
  void serve(Broker& broker, const std::stop_token& stop);
  void announce(Broker& broker);
  void find_queues(Broker& broker);
  void renew(Broker& broker);
  [[nodiscard]] bool has_room() const;
  void take(Broker& broker);
  void begin(Broker& broker, const Delivery& delivery);
  [[nodiscard]] bool is_anothers(const std::string& id, const boost::json::object& record) const;
  // True if no runner is left that might run it.
  [[nodiscard]] bool have_all_refused(const boost::json::object& record) const;
  void settle_all(Broker& broker);
  // False if it has to wait.
  bool settle(Broker& broker, Job& job);
  bool settle_refused(Broker& broker, Job& job);
  void hand_back(Broker& broker, const Job& job, Milliseconds delay) const;

  Service& service_;
  Agents& agents_;
  Roster& roster_;
  Fitness fitness_{service_};
  Milliseconds lease_;
  std::map<std::string, std::optional<Queue>> queues_;  // By consumer. Empty for one whose labels this runner lacks.
  size_t turn_ = 0;
  std::map<std::string, std::unique_ptr<Job>> held_;
  std::set<std::string> known_started_;
};

}  // namespace hutch::runner
