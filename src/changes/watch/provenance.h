#pragma once

#include <set>

#include "changes/repository/commits.h"
#include "changes/watch/contents.h"

namespace hutch::changes {

// Tells which of the files that appear during a run can't be the command's work: those that git had at that path
// before the run, or that the host has fetched since, and those that the user has applied.
class Provenance {
 public:
  Provenance(const ipc::WatchRun& run, std::string git) : run_(run), git_(std::move(git)) {}

  // Before the command has moved the refs.
  void note_tips(const sys::Path& common) { tips_of(common, !run_.is_late); }

  // Those of the paths in `contents`, which is at `top`.
  std::set<std::string> vouch_for(const sys::Path& top, const Contents& contents);

 private:
  const Strings& tips_of(const sys::Path& common, bool is_before_command = false);
  void note_fetched();
  void vouch_by_git(ContentStore& store, const sys::Path& top, const Contents& contents,
                    std::set<std::string>& vouched);

  const ipc::WatchRun& run_;
  std::string git_;
  std::map<sys::Path, Strings> tips_;
  Strings fetched_;
};

// The innermost work tree in which a path is, and the common directory of its repository. Both may be empty.
std::pair<sys::Path, sys::Path> repository_around(const sys::Path& path);

}  // namespace hutch::changes
