#include "supervisor/mount_watch.h"

#include <sys/prctl.h>

#include "sandbox/view.h"
#include "sys/files.h"

namespace hutch::supervisor {

using protocol::MountStep;
using Kind = MountStep::Kind;

MountWatch::MountWatch(sys::EventLoop& loop, const protocol::View& view, int mount_namespace, int mount_table,
                       std::function<void(const std::string&)> warn)
    : loop_(loop), view_(view), mount_namespace_(mount_namespace), warn_(std::move(warn)) {
  // Not inotify, whose descriptor takes milliseconds to close and is limited to 128 a user.
  table_watch_ = loop_.on(mount_table, [this] { restore(); }, POLLPRI);
  check_later();
}

bool MountWatch::is_watched(const MountStep& step) {
  const bool read_only_grant = step.kind == Kind::bind && step.read_only && step.source == step.target &&
                               step.label != "system" && !step.devices;
  return !step.optional &&
         (step.kind == Kind::hide || step.kind == Kind::rebind || step.kind == Kind::data || read_only_grant);
}

// A rename takes the mount along and changes no mount table, so that has to be looked for.
void MountWatch::check_later() {
  timer_ = loop_.after(Milliseconds(500), [this] {
    uint64_t fingerprint = 1;
    for (const auto& step : view_.steps) {
      if (!is_watched(step)) continue;
      fingerprint = (fingerprint * 1'000'003) + sys::try_lstat(step.target).value_or(sys::Stat{}).st_ino;
    }
    if (std::exchange(fingerprint_, fingerprint) != fingerprint) restore();
    check_later();
  });
}

void MountWatch::restore() {
  sys::Child helper = sys::fork_child([this] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    protocol::View watched;
    for (const auto& step : view_.steps) {
      if (!is_watched(step)) continue;
      MountStep& again = watched.steps.emplace_back(step);
      if (again.kind == Kind::bind) again.kind = Kind::rebind;
    }
    sandbox::restore_view(watched, mount_namespace_);
    return 0;
  });
  if (helper.wait_for(Milliseconds(5000)) != 0)
    warn_("a protected or hidden path was replaced, and its protection could not be put back");
}

}  // namespace hutch::supervisor
