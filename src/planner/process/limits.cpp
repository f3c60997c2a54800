#include "planner/process/limits.h"

#include <algorithm>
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

// Far more than a parallel build starts, and little enough that the user's other programs can still fork.
void limit_processes_by_default(plan::Limits& limits, Strings controllers, const Facts& facts, Notes& notes) {
  const uint64_t usual = std::clamp<uint64_t>(512 * facts.processors, 8192, 32768);
  // A cgroup would cost each launch milliseconds, but root ignores the rlimit.
  limits.pids_by_rlimit = facts.caller.uid != 0;
  if (limits.pids_by_rlimit) {
    limits.pids = std::min(usual, facts.process_limit / 2);
    return;
  }
  controllers.emplace_back("pids");
  if (const auto parent = facts.find_cgroup(controllers)) {
    limits.cgroup_parent = *parent;
    limits.pids = usual;
  } else {
    notes.unenforced.push_back(
        {"root-pids", "with no delegated cgroup, root's processes have no limit", "run as an ordinary user"});
  }
}

}  // namespace

plan::Limits plan_limits(const Policy& policy, const Facts& facts, const Steps& steps, Notes& notes) {
  plan::Limits limits = policy.limits;
  for (uint64_t* limit : {&limits.pids, &limits.tmp_size}) {
    if (*limit == plan::Limits::lifted) *limit = 0;
  }
  for (const auto& step : steps) {
    if (step.kind == MountStep::Kind::tmpfs && step.size != 0 && step.size != plan::Limits::lifted &&
        !step.target.is_within(Path("/run/hutch")))
      limits.folders.push_back(step.target);
  }
  if (limits.pids > facts.process_limit && facts.caller.uid != 0) {
    notes.add_danger(sys::format("--pids {} is over your own limit of {}, which still holds; raise that with ulimit -u",
                                 limits.pids, facts.process_limit));
  }
  Strings controllers;
  if (limits.memory != 0) controllers.emplace_back("memory");
  if (limits.pids != 0) controllers.emplace_back("pids");
  if (limits.cpus != 0) controllers.emplace_back("cpu");
  if (!controllers.empty()) limits.cgroup_parent = facts.find_cgroup(controllers).value_or(Path());
  if (limits.cgroup_parent.empty()) check_without_cgroup(limits, facts, notes);
  limits.pids_by_rlimit = limits.pids != 0 && limits.cgroup_parent.empty();
  if (policy.limits.pids == 0) limit_processes_by_default(limits, std::move(controllers), facts, notes);
  return limits;
}

}  // namespace hutch::planner
