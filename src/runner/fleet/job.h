#pragma once

#include "runner/agents/agents.h"
#include "runner/fleet/broker.h"

namespace hutch::runner {

// One delivery of a job, which a thread of its own runs in an agent. The store has it until the queue has its answer.
class Job {
 public:
  enum class Outcome : uint8_t {
    none,
    finished,     // `result` is stored as the event `seq`.
    refused,      // This runner doesn't offer what it asks for; `result` says why.
    handed_back,  // For this runner's own reasons.
    died,         // It went with the last runner.
  };

  Job(Service& service, Agents& agents, std::string job_id, Delivery delivered, int64_t attempt_number);
  // Those that the last runner held.
  static std::vector<std::unique_ptr<Job>> recover(Service& service, Agents& agents);

  void start();
  // Stores its end without running it.
  void finish_with(boost::json::object ending);
  // Both end its command. After `cancel` it counts as finished.
  void interrupt() { thread_.request_stop(); }
  void cancel();
  // Once the queue has had its answer.
  void forget();

  const std::string id;
  Delivery delivery;
  const int64_t attempt;
  std::atomic<Outcome> outcome = Outcome::none;  // The next two may be read once this is set.
  boost::json::object result;
  int64_t seq = 0;
  std::atomic<bool> has_started = false;
  std::atomic<bool> is_cancelled = false;

 private:
  Outcome run(const std::stop_token& stop);
  // Runs it, and fills `result` unless it is interrupted. False if this runner refuses it.
  bool find_result(const std::stop_token& stop);
  // For an agent whose command never ran. True if its time was up by then, which is the job's result.
  bool remove_unstarted();
  std::optional<Exit> run_in_agent(const std::stop_token& stop);
  void store_result();
  // `write` fills a file, and returns the notes. `remedy` is what to say if it fails.
  void store_patch(const std::function<Strings(int file)>& write, const std::string& remedy,
                   const std::stop_token& stop);
  void store_folder_patch(Agent& agent, const std::string& folder, const std::stop_token& stop);
  void store_draft_patch(const std::stop_token& stop);
  [[nodiscard]] std::string agent_id() const { return sys::format("{}.{}", id, attempt); }

  Service& service_;
  Agents& agents_;
  std::string message_ = delivery.data;
  std::string claim_;
  std::jthread thread_;
};

}  // namespace hutch::runner
