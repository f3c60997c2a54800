#pragma once

#include "git/config_merge.h"
#include "plan/plan.h"
#include "protect/rounds.h"

namespace hutch::protect {

// The host's side of a sandbox's private copy of a repository's config.
class GitConfigCopy {
 public:
  // `root` is that of the finished view, and `copies` its folder of copies. What the command changes
  // is noted at `snapshot`, a path on the host.
  GitConfigCopy(const plan::Plan& plan, const plan::GitConfig& config, int root, int copies, std::string snapshot);

  // Brings in the host's changes, and notes the command's.
  void keep_up(Rounds& rounds);
  // After teardown: lands the harmless changes. Returns what to tell the user.
  Strings finish(const git::PathTest& is_trusted);

 private:
  const plan::GitConfig& config_;
  sys::Fd directory_;
  std::string name_;
  std::string snapshot_;
  std::string base_;   // The host's text that the copy has caught up with.
  std::string noted_;  // The copy's text in the snapshot.
};

// Does the same for a run that crashed, if it left a snapshot.
Strings recover_git_config(const std::string& snapshot);

}  // namespace hutch::protect
