#pragma once

#include <set>

#include "git/config_merge.h"
#include "plan/plan.h"
#include "sys/files.h"

namespace hutch::protect {

// Takes out of the repositories, submodules and worktrees that a run made whatever would have git run code.
class NewRepositories {
 public:
  // Moves a path out of git's way, and says `what` of it. `rest` is what shall be there instead.
  using SetAside =
      std::function<void(const sys::Path& path, const std::string& what, const std::optional<std::string>& rest)>;
  // True for a file that was protected all along, or that the user has let the command write.
  using IsExempt = std::function<bool(const sys::Path& path)>;

  NewRepositories(const plan::Plan& plan, IsExempt is_exempt, SetAside set_aside)
      : plan_(plan), is_exempt_(std::move(is_exempt)), set_aside_(std::move(set_aside)) {}

  // Takes a `.git` of any kind, or a git directory. Returns the git directory that it leads to.
  sys::Path disarm(const sys::Path& path);
  void disarm_config(const sys::Path& file);
  // True for the directory of a protected repository's submodule or worktree.
  [[nodiscard]] bool belongs_to_known(const sys::Path& directory) const;

 private:
  void disarm_directory(const sys::Path& directory, int depth);
  void disarm_hooks(const sys::Path& hooks);
  void disarm_rebase(const sys::Path& directory);
  void disarm_below(const sys::Path& folder, int depth);

  const plan::Plan& plan_;
  IsExempt is_exempt_;
  SetAside set_aside_;
  std::set<sys::Path> seen_;
  int64_t began_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
};

// True for a repository that no run, this one or an earlier, could write.
bool is_trusted_repository(const plan::Plan& plan, const std::string& path);

}  // namespace hutch::protect
