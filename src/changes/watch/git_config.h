#pragma once

#include "changes/watch/contents.h"
#include "changes/watch/held_draft.h"
#include "changes/watch/rounds.h"
#include "git/config_merge.h"
#include "plan/plan.h"

namespace hutch::changes {

// The host's side of a sandbox's private copy of a repository's config.
class GitConfigCopy {
 public:
  // The copy is in one of these two folders. With neither, only the real file is watched.
  GitConfigCopy(const ipc::WatchRun& run, const plan::GitConfig& config, int copies, int config_folder);

  [[nodiscard]] const sys::Path& original() const { return config_.original; }

  // When the host replaces the real file, the command can get at the new one. So a setting that runs code and appears
  // there goes to the draft, whoever made it, unless the user has applied it. Returns their keys.
  Strings disarm(const std::function<bool(const FileText&)>& is_applied, HeldDraft& draft);

  // Brings in the host's changes.
  void keep_up(Rounds& rounds);
  // After teardown: lands the harmless changes. Returns what to tell the user.
  Strings finish(const git::PathTest& is_trusted);

 private:
  void hold_settings(HeldDraft& draft);

  const plan::GitConfig& config_;
  int directory_;
  std::string name_;
  std::string base_;     // The host's text that the copy has caught up with.
  std::string checked_;  // The real file's text, as far as it is known to be the user's.
  git::Values taken_out_;
  bool has_held_ = false;
  bool was_replaced_ = false;
};

}  // namespace hutch::changes
