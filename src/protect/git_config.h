#pragma once

#include "plan/plan.h"
#include "sys/event_loop.h"

namespace hutch::protect {

// The host's side of a sandbox's private copy of its repository's config.
class GitConfigCopy {
 public:
  // `root` is that of the finished view. What the command changes is noted at `snapshot`, a path on the host.
  GitConfigCopy(sys::EventLoop& loop, const plan::GitConfig& plan, int root, std::string snapshot);

  // After teardown: lands the harmless changes. Returns what to tell the user.
  Strings finish();

 private:
  void keep_up();
  void bring_in_hosts_changes();

  sys::EventLoop& loop_;
  const plan::GitConfig& plan_;
  sys::Fd directory_;
  std::string snapshot_;
  std::string base_;   // The host's text that the copy has caught up with.
  std::string noted_;  // The copy's text in the snapshot.
  sys::Watch timer_;
};

// Does the same for a run that crashed, if it left a snapshot.
Strings recover_git_config(const std::string& snapshot);

}  // namespace hutch::protect
