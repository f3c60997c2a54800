#pragma once

#include <map>

#include "changes/watch/covers.h"
#include "changes/watch/view.h"

namespace hutch::changes {

// Keeps empty mount points out of the host's `git status`, by lines in info/exclude. The command has a copy of that
// file without them, since it has real files there.
class Excludes {
 public:
  Excludes(const KnownView& view, Covers& covers, sys::Path watch)
      : view_(view), covers_(covers), watch_(std::move(watch)) {}

  // Before a mount point is made beside `path`, under a name of its own.
  void hide_temporaries(const sys::Path& path);

  // Lines for other runs' mount points stay for as long as those do.
  void update(const sys::Paths& placeholders);
  // Drops the lines that have no use any more, and adds what the command has added to its copy.
  void finish();
  // For a repository in which a run that crashed may have left lines.
  void include(const sys::Path& common) { files_[common / "info/exclude"]; }

 private:
  struct Copy {
    sys::Fd file;
    std::string given;
    bool hides_temporaries = false;
  };

  void rewrite(const sys::Path& path, Copy& copy, const std::string& more, bool needs_cover);

  const KnownView& view_;
  Covers& covers_;
  sys::Path watch_;  // A folder that lasts as long as the run.
  bool has_ended_ = false;
  std::map<sys::Path, Copy> files_;
};

}  // namespace hutch::changes
