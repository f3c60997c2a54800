#include "supervisor/launch/first_process.h"

#include <poll.h>

#include "sandbox/become_sandbox.h"
#include "sandbox/sparse_namespace.h"
#include "supervisor/launch/diagnosis.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/mounts.h"

namespace hutch::supervisor {
namespace {

// Only the host's root can id-map a mount, so these are made before the clone.
std::vector<sys::Fd> make_disowned_mounts(const plan::View& view) {
  std::vector<sys::Fd> mounts(view.steps.size());
  sys::Fd mapping;
  for (size_t i = 0; i < mounts.size(); ++i) {
    if (!view.steps[i].disowned) continue;
    if (!mapping) mapping = sys::make_disowning_namespace();
    mounts[i] = sys::clone_disowned_tree(view.steps[i].source, mapping.get());
  }
  return mounts;
}

FirstProcess clone_init(sandbox::Inheritance& inheritance, unsigned long namespaces, const std::function<int()>& life) {
  FirstProcess init;
  std::tie(init.channel, inheritance.supervisor) = ipc::InitChannel::pair();
  std::tie(init.spawner, inheritance.spawner) = ipc::SpawnChannel::pair();
  const auto become_init = [&] {
    init.channel.close();
    return life();
  };
  try {
    init.child = sys::fork_child(become_init, namespaces);
  } catch (const sys::Error& error) {
    throw with_diagnosis(error);
  }
  init.side_by_side.emplace(init.child.pid());
  return init;
}

bool has_changed(const sys::Fd& mount_table) {
  pollfd news{.fd = mount_table.get(), .events = POLLPRI, .revents = 0};
  return sys::attempt(::poll, &news, 1, 0) != 0;
}

}  // namespace

FirstProcess start_first_process(const plan::Plan& plan) {
  sandbox::Inheritance inheritance{.mounts = make_disowned_mounts(plan.view),
                                   .skips_host_mounts = sandbox::can_skip_host_mounts(plan)};
  return clone_init(inheritance, sandbox::clone_flags(plan, inheritance),
                    [&] { return sandbox::become_sandbox(plan, inheritance); });
}

HeadStart HeadStart::begin() try {
  HeadStart start;
  sandbox::Inheritance inheritance{.skips_host_mounts = sandbox::has_sparse_namespaces()};
  if (inheritance.host_uid == 0) return start;  // Root's view is id-mapped.
  if (!inheritance.skips_host_mounts) start.mount_table_ = sys::open_file("/proc/self/mounts", O_RDONLY);
  start.init_ =
      clone_init(inheritance, sandbox::early_namespaces, [&] { return sandbox::become_sandbox_early(inheritance); });
  start.init_->makes_network = true;
  return start;
} catch (const sys::Error&) {
  return {};  // A fault in the options is heard of first, and this one at the second try.
}

void HeadStart::foresee(const config::Policy& policy) {
  if (!init_ || (policy.process.prefers_nested && !policy.process.nested)) return;
  filter_ = policy.process.nested ? plan::SyscallFilter::nested : plan::SyscallFilter::standard;
  init_->channel.send(ipc::LoadFilter{*filter_});
}

std::optional<FirstProcess> HeadStart::take(const plan::Plan& plan) try {
  std::optional<FirstProcess> init = std::exchange(init_, {});
  // Planning may have seen a mount that init's copy lacks: it can even cause one, under autofs.
  const sys::Fd mount_table = std::move(mount_table_);
  if (!init || !sandbox::suits_early_start(plan) || (mount_table && has_changed(mount_table))) return std::nullopt;
  if (filter_ && filter_ != plan.process.filter) return std::nullopt;
  init->channel.send(
      ipc::Orders{plan.view, plan.process, plan.limits, !mount_table && sandbox::can_skip_host_mounts(plan)});
  return init;
} catch (const sys::Error& error) {
  if (error.code() != E2BIG) throw;
  return std::nullopt;
}

}  // namespace hutch::supervisor
