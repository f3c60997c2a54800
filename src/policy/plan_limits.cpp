#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <cmath>

#include "policy/cgroups.h"
#include "policy/planning.h"
#include "policy/quantities.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

void plan_fallback(Planning& planning) {
  const protocol::Limits& limits = planning.plan.limits;
  const std::string fix(delegation_remedy);
  if (limits.memory != 0) {
    planning.note_unenforced(
        "memory-total",
        "with no delegated cgroup, the memory limit holds for each process's private data, not for the sum, "
        "shared memory or files in /tmp",
        fix);
  }
  if (limits.pids != 0 && planning.caller.uid == 0) {
    throw sys::Error(
        "cannot limit processes: there is no delegated cgroup, and root ignores the rlimit; run as an ordinary user, "
        "or " +
        fix);
  }
  if (limits.pids != 0) {
    planning.note_unenforced(
        "pids-report",
        "with no delegated cgroup, the process limit holds, but the report can't say that it was reached", fix);
  }
  if (limits.cpus != std::floor(limits.cpus)) {
    throw sys::Error("cannot limit the run to part of a processor without a delegated cgroup; use a whole number, or " +
                     fix);
  }
  if (limits.cpus != 0) {
    planning.note_unenforced(
        "cpu-share", "with no delegated cgroup, the run is pinned to that many processors and has no quota", fix);
  }
}

}  // namespace

std::optional<std::string> find_delegated_cgroup(const Strings& controllers) {
  struct statfs system{};
  const bool unified = ::statfs("/sys/fs/cgroup", &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
  const std::string root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/unified";
  for (const auto& line : sys::split(sys::try_read_file("/proc/self/cgroup").value_or(""), '\n')) {
    if (!line.starts_with("0::")) continue;
    // A cgroup that holds processes can't have limited children, so ours usually goes beside the caller's.
    for (std::string at = sys::normal_path(root + line.substr(3)); sys::is_within(at, root);
         at = sys::parent_path(at)) {
      if (::access(at.c_str(), W_OK) != 0 || ::access((at + "/cgroup.procs").c_str(), W_OK) != 0) continue;
      const Strings enabled =
          sys::split(sys::trim(sys::try_read_file(at + "/cgroup.subtree_control").value_or("")), ' ');
      if (std::ranges::all_of(controllers, [&](const auto& name) { return sys::contains(enabled, name); })) return at;
    }
  }
  return std::nullopt;
}

void plan_limits(Planning& planning) {
  protocol::Limits& limits = planning.plan.limits;
  const Policy& policy = planning.policy;
  if (const auto setting = policy.scalar("limits.timeout")) limits.timeout = parse_duration(*setting);
  if (const auto setting = policy.scalar("limits.tmp_size")) limits.tmp_size = parse_size(*setting);
  Strings controllers;
  if (const auto setting = policy.scalar("limits.memory")) {
    limits.memory = parse_size(*setting);
    if (limits.memory < 8 * sys::mebibyte) refuse_value(*setting, "at least 8M");
    controllers.emplace_back("memory");
  }
  if (const auto setting = policy.scalar("limits.pids")) {
    limits.pids = parse_count(*setting);
    controllers.emplace_back("pids");
  }
  if (const auto setting = policy.scalar("limits.cpus")) {
    limits.cpus = parse_fraction(*setting);
    controllers.emplace_back("cpu");
  }
  if (controllers.empty()) return;
  limits.cgroup_parent = find_delegated_cgroup(controllers).value_or("");
  if (limits.cgroup_parent.empty()) plan_fallback(planning);
}

}  // namespace hutch::policy
