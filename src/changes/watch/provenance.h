#pragma once

#include <set>

#include "changes/repository/commits.h"
#include "changes/watch/contents.h"

namespace hutch::changes {

// Tells which of the files that appear during a run can't be the command's work: those that git had at that path
// before the run, or that the host has fetched since, those that the host has had there, and those that the user has
// applied.
class Provenance {
 public:
  Provenance(const ipc::WatchRun& run, std::string git) : run_(run), git_(std::move(git)) {}

  // Before the command has moved the refs.
  void note_tips(const sys::Path& common) { tips_of(common, !run_.is_late); }

  // As `git stash -u` takes a file away, and brings it back.
  void remember(const sys::Path& path, FileText text);

  // Asks git of all these in one go, for the calls that follow.
  void foresee(const sys::Paths& tops);

  // Those of the paths in `contents`, which is at `top`.
  std::set<std::string> vouch_for(const sys::Path& top, const Contents& contents);

 private:
  const Strings& tips_of(const sys::Path& common, bool is_before_command = false);
  void note_fetched();
  // For each of the paths in one work tree: a commit for each version that git has had there.
  std::vector<Strings> find_versions(const Workbench& bench, const sys::Path& common, const Strings& paths);
  void with_bench(const std::function<void(const Workbench&)>& work);
  void vouch_by_git(const Workbench& bench, const sys::Path& top, const Contents& contents,
                    std::set<std::string>& vouched);

  const ipc::WatchRun& run_;
  std::string git_;
  bool was_slow_ = false;
  std::map<sys::Path, Strings> tips_;
  Strings fetched_;
  std::multimap<sys::Path, FileText> remembered_;
  size_t remembered_bytes_ = 0;
  std::map<sys::Path, Strings> foreseen_;
};

// The innermost work tree in which a path is, and the common directory of its repository. Both may be empty.
std::pair<sys::Path, sys::Path> repository_around(const sys::Path& path);

}  // namespace hutch::changes
