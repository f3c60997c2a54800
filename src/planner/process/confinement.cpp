#include "planner/process/confinement.h"

#include <sched.h>

#include "sys/landlock.h"

namespace hutch::planner {
namespace {

// How to do without nesting, if the run has it.
std::optional<std::string> decide_nesting(const Policy& policy, Notes& notes) {
  if (const auto& asker = policy.process.nested) {
    policy.check_permitted(config::Feature::nested, *asker);
    return "drop --nested";
  }
  const auto& wish = policy.process.prefers_nested;
  if (!wish) return std::nullopt;
  if (const auto& decliner = policy.process.declines_nested) {
    notes.skipped.push_back({"nested", decliner->text + " turns it off", wish->origin});
    return std::nullopt;
  }
  const Origin* forbidder = policy.forbidder_of(config::Feature::nested);
  if (forbidder == nullptr)
    return sys::format("add a profile with process.nested = false, which overrules {}", wish->origin.text);
  notes.skipped.push_back({"nested", forbidder->text + " forbids it", wish->origin});
  notes.warnings.push_back(sys::format("{} forbids nesting, so {}", forbidder->text, wish->value));
  return std::nullopt;
}

bool can_block_host_sockets(const Facts& facts, const std::optional<std::string>& nesting, Notes& notes) {
  const std::string exposed = "a host socket under a granted path can be dialled, because ";
  if (nesting) {
    notes.unenforced.push_back({"host-sockets", exposed + "Landlock's file rules exclude nested sandboxes",
                                "check with `hutch audit`, or " + *nesting});
  } else if ((facts.landlock_rights & sys::landlock::resolve_unix) == 0) {
    notes.unenforced.push_back({"host-sockets", exposed + "this kernel lacks Landlock ABI 9",
                                "check with `hutch audit`, or upgrade the kernel"});
  } else {
    return true;
  }
  return false;
}

}  // namespace

plan::ProcessPlan plan_confinement(const Policy& policy, const Facts& facts, const Steps& steps, bool has_guards,
                                   Notes& notes) {
  const bool isolated = !policy.network.host;
  const auto nesting = decide_nesting(policy, notes);
  plan::ProcessPlan process{.namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                                          CLONE_NEWCGROUP | (isolated ? CLONE_NEWNET : 0UL),
                            .uid = facts.caller.uid,
                            .gid = facts.caller.gid,
                            .filter = nesting ? plan::SyscallFilter::nested : plan::SyscallFilter::standard,
                            .block_host_sockets = can_block_host_sockets(facts, nesting, notes),
                            .block_abstract_sockets = !isolated && facts.landlock_scopes != 0};
  for (const auto& step : steps) {
    if (step.purpose == Purpose::socket) process.sockets.push_back(step.target);
  }
  if (nesting && has_guards) {
    notes.unenforced.push_back(
        {"protected-renames",
         "from a nested namespace a protected file can be renamed away; hutch puts it back at exit",
         "--draft, or " + *nesting});
  }
  if (isolated && facts.landlock_rights == 0) {
    notes.unenforced.push_back(
        {"gateway-files",
         "the network helper has a seccomp filter but can open your files, because this kernel lacks Landlock",
         "enable Landlock"});
  }
  if (isolated && (facts.landlock_rights & sys::landlock::resolve_unix) == 0) {
    notes.unenforced.push_back(
        {"gateway-sockets", "the network helper can dial your Unix sockets, because this kernel lacks Landlock ABI 9",
         "upgrade the kernel"});
  }
  if ((facts.landlock_rights & sys::landlock::refer) == 0) {
    notes.unenforced.push_back({"engine-files",
                                "the helper that reads the command's changes has a seccomp filter but can open your "
                                "files, because this kernel lacks Landlock ABI 2",
                                "use Linux 5.19 or newer, with Landlock enabled"});
  }
  if (!isolated && !process.block_abstract_sockets) {
    notes.unenforced.push_back(
        {"abstract-sockets",
         "the host's abstract sockets, such as X11's, can be dialled, because this kernel lacks Landlock ABI 6",
         "drop --host-network, or upgrade the kernel"});
  }
  return process;
}

}  // namespace hutch::planner
