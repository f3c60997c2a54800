#pragma once

#include <map>

#include "sys/file_tree.h"

namespace hutch::git {

// Which directories a work tree's .gitignore files name, for walks that must stay out of
// node_modules and the like.
class IgnoredDirectories {
 public:
  IgnoredDirectories(const sys::FileTree& files, sys::Path work_tree)
      : files_(files), work_tree_(std::move(work_tree)) {}

  // True also for `.git`. It judges the directory alone: a walk has already judged those above.
  bool operator()(const sys::Path& directory);

 private:
  struct Rule {
    std::string pattern;  // Relative to the directory of its file.
    bool ignores;
  };

  const std::vector<Rule>& rules_in(const sys::Path& directory);

  const sys::FileTree& files_;
  sys::Path work_tree_;
  std::map<sys::Path, std::vector<Rule>> rules_;
};

}  // namespace hutch::git
