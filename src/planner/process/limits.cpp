#include "planner/process/limits.h"

#include <cmath>

#include "sys/error.h"

namespace hutch::planner {
namespace {

void check_without_cgroup(const plan::Limits& limits, const Facts& facts, Notes& notes) {
  const std::string fix(delegation_remedy);
  if (limits.pids != 0 && facts.caller.uid == 0) {
    throw sys::Error(
        "cannot limit processes: there is no delegated cgroup, and root ignores the rlimit; run as an ordinary user, "
        "or " +
        fix);
  }
  if (limits.cpus != std::floor(limits.cpus)) {
    throw sys::Error("cannot limit the run to part of a processor without a delegated cgroup; use a whole number, or " +
                     fix);
  }
  if (limits.memory != 0) {
    notes.unenforced.push_back({"memory-total",
                                "with no delegated cgroup, the memory limit holds for each process's private data, not "
                                "for the sum, shared memory or files in /tmp",
                                fix});
  }
  if (limits.pids != 0) {
    notes.unenforced.push_back(
        {"pids-report",
         "with no delegated cgroup, the process limit holds, but the report can't say that it was reached", fix});
  }
  if (limits.cpus != 0) {
    notes.unenforced.push_back(
        {"cpu-share", "with no delegated cgroup, the run is pinned to that many processors and has no quota", fix});
  }
}

}  // namespace

plan::Limits plan_limits(const Policy& policy, const Facts& facts, Notes& notes) {
  plan::Limits limits = policy.limits;
  Strings controllers;
  if (limits.memory != 0) controllers.emplace_back("memory");
  if (limits.pids != 0) controllers.emplace_back("pids");
  if (limits.cpus != 0) controllers.emplace_back("cpu");
  if (controllers.empty()) return limits;
  limits.cgroup_parent = facts.find_cgroup(controllers).value_or(Path());
  if (limits.cgroup_parent.empty()) check_without_cgroup(limits, facts, notes);
  return limits;
}

}  // namespace hutch::planner
