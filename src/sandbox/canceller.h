#pragma once

#include <list>

#include "plan/plan.h"
#include "sys/event_loop.h"

namespace hutch::sandbox {

// Signals process groups: through the plan's killer where it has one, and directly if that fails.
class Canceller {
 public:
  using Complaint = std::function<void(const std::string&)>;

  Canceller(sys::EventLoop& loop, const plan::ProcessPlan& process) : loop_(loop), process_(process) {}

  void signal(pid_t group, int number, Complaint complain);
  void on_child_exit(pid_t pid, int wait_status);
  [[nodiscard]] bool idle() const { return running_.empty(); }

 private:
  struct Killer {
    pid_t pid;
    pid_t group;
    int number;
    Complaint complain;
    sys::Watch deadline;
  };

  void conclude(std::list<Killer>::iterator killer, const std::string& fault);

  sys::EventLoop& loop_;
  const plan::ProcessPlan& process_;
  std::list<Killer> running_;
};

}  // namespace hutch::sandbox
