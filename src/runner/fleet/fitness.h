#pragma once

#include "runner/fleet/buckets.h"
#include "runner/service.h"

namespace hutch::runner {

// Tells a runner's own faults from those of its jobs. It is unfit if it can't make any sandbox, or if others have run
// the last jobs that it refused.
class Fitness {
 public:
  explicit Fitness(Service& service) : service_(service) {}

  void note_start();
  // False if the refusal says nothing about the job.
  bool note_refusal(const std::string& job, const std::string& why);
  // Call it now and then.
  void review(const Bucket& records);

  // Whether to ask the queue for a job now.
  [[nodiscard]] bool is_ready() const { return can_sandbox_ && Clock::now() > next_look_; }
  // An unfit runner tries only a job that others have refused, and now and then any. This counts as a try.
  bool will_try(bool was_refused_by_others);
  [[nodiscard]] bool can_sandbox() const { return can_sandbox_; }

 private:
  void test_sandbox();

  Service& service_;
  std::map<std::string, std::string> refused_;  // Since its last start, each with the reason.
  bool can_sandbox_ = true;
  Clock::time_point next_look_;
  Clock::time_point next_trial_;
};

}  // namespace hutch::runner
