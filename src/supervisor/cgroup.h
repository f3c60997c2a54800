#pragma once

#include "protocol/plan.h"

namespace hutch::supervisor {

// The cgroup that holds a run's limits. The processes are one level below it, so that a command
// that mounts its own cgroup can't reach the limits.
class Cgroup {
 public:
  explicit Cgroup(const protocol::Limits& limits);
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup();

  [[nodiscard]] const std::string& path() const { return path_; }
  void admit(pid_t init) const;

  // "memory" or "pids" if that limit killed or refused a process; otherwise empty.
  [[nodiscard]] std::string limit_reached() const;

 private:
  void set_limits(const protocol::Limits& limits) const;

  std::string path_;
};

void remove_cgroup(const std::string& path);

}  // namespace hutch::supervisor
