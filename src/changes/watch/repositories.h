#pragma once

#include <set>

#include "changes/watch/catcher.h"
#include "changes/watch/search.h"
#include "git/config_merge.h"
#include "plan/plan.h"
#include "sys/files.h"

namespace hutch::changes {

// Takes out of the repositories, submodules and worktrees that no mount protects whatever a run has put there that
// would have git run code.
class Repositories {
 public:
  Repositories(const ipc::WatchRun& run, const KnownView& view, Catcher& catcher, Search& search)
      : run_(run), view_(view), catcher_(catcher), search_(search) {}

  // What those have that were there before the run is the user's.
  void note_old_ones();

  // Each place is a `.git` of any kind, or a git directory. The plan's repositories and all gitlinks are added.
  void disarm_all(std::set<sys::Path>& places);
  void disarm_config(const sys::Path& file);

  // After the last of those: a line for each new repository, and for each that could not be checked.
  [[nodiscard]] const std::map<sys::Path, std::string>& news() const { return news_; }

  // An unfinished rebase is checked only then: it runs nothing by itself, and the user may have one going.
  bool has_ended = false;

 private:
  using Version = std::pair<ino_t, int64_t>;

  // False for a file that needs no check: protected, lifted, old, or as it was at the last one.
  bool is_new(const sys::Path& file);
  [[nodiscard]] bool is_exempt(const sys::Path& path) const;
  [[nodiscard]] bool is_old(const sys::Stat& status) const {
    return !run_.is_late || sys::nanoseconds(status.st_ctim) < run_.began;
  }
  void note_checked(const sys::Stat& status);
  void disarm(const sys::Path& place, std::set<sys::Path>& places);
  void disarm_directory(const sys::Path& directory, int depth);
  void disarm_hooks(const sys::Path& hooks);
  void disarm_rebase(const sys::Path& directory);
  void disarm_below(const sys::Path& folder, int depth);

  const ipc::WatchRun& run_;
  const KnownView& view_;
  Catcher& catcher_;
  Search& search_;
  bool is_noting_ = false;
  std::set<sys::Path> seen_;  // In this pass.
  std::set<ino_t> old_places_;
  std::set<sys::Path> gitlinks_;
  std::set<Version> checked_;
  std::map<std::pair<ino_t, std::string>, git::Values> old_settings_;
  std::map<sys::Path, std::string> news_;
};

// True for a repository that no run, this one or an earlier, could write.
bool is_trusted_repository(const ipc::WatchRun& run, const std::string& path);

}  // namespace hutch::changes
