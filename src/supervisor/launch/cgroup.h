#pragma once

#include "plan/plan.h"

namespace hutch::supervisor {

// The cgroup that holds a run's limits. The processes are one level below it, so that a command
// that mounts its own cgroup can't reach the limits.
class Cgroup {
 public:
  explicit Cgroup(const plan::Limits& limits);
  Cgroup(const Cgroup&) = delete;
  Cgroup& operator=(const Cgroup&) = delete;
  ~Cgroup();

  [[nodiscard]] const std::string& path() const { return path_; }
  void admit(pid_t init) const;

  // The limit that killed or refused a process, if one did.
  [[nodiscard]] plan::Limit limit_reached() const;

 private:
  void set_limits(const plan::Limits& limits) const;

  std::string path_;
};

void remove_cgroup(const std::string& path);

}  // namespace hutch::supervisor
