#pragma once

#include "config/profile.h"
#include "sys/file_tree.h"

namespace hutch::supervisor {

// What `--save` keeps for one project, or for all.
class Saved {
 public:
  // For all projects.
  explicit Saved(const config::Caller& caller) : caller_(caller), owners_(1) {}
  Saved(const config::Caller& caller, const sys::FileTree& files, const sys::Path& project);

  // The profiles to load. A later one wins.
  [[nodiscard]] sys::Paths files() const;
  // The one that new settings go to, which a repository's worktrees share.
  [[nodiscard]] sys::Path main_file() const;
  // What to tell a worktree that goes without its repository's, given the files that its policy has read.
  [[nodiscard]] Strings warnings(const sys::Paths& loaded) const;

  // Each takes settings as `config::as_saved` gives them. This one throws what `add` would, and changes nothing.
  void check(const std::vector<config::Setting>& settings) const;
  // These two return what to tell the user.
  [[nodiscard]] Strings add(const std::vector<config::Setting>& settings) const;
  // Throws unless all of them are saved.
  [[nodiscard]] Strings remove(const std::vector<config::Setting>& settings) const;

 private:
  [[nodiscard]] bool has_profile(const sys::Path& owner) const;
  [[nodiscard]] config::ProfileText read(const sys::Path& owner) const;
  [[nodiscard]] config::ProfileText with(const std::vector<config::Setting>& settings) const;
  [[noreturn]] void refuse_unsaved(const config::Setting& setting) const;

  const config::Caller& caller_;
  sys::Path state_;
  sys::Paths owners_;   // The repository, if the project is its worktree, and then the project. Empty stands for all.
  sys::Path unproven_;  // A repository whose worktree the project only seems to be.
};

}  // namespace hutch::supervisor
