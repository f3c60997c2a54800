#pragma once

#include <map>

#include "sys/file_tree.h"

namespace hutch::git {

// What a work tree's .gitignore files name, for walks that must stay out of node_modules and the like.
// It judges a path alone: a walk has already judged the directories above it.
class IgnoredDirectories {
 public:
  // `excludes` is a further file of rules, with the lowest rank.
  IgnoredDirectories(const sys::FileTree& files, sys::Path work_tree, const sys::Path& excludes = {});

  // True also for `.git`.
  bool operator()(const sys::Path& directory) { return directory.name() == ".git" || ignores(directory, true); }
  bool ignores(const sys::Path& path, bool is_directory);

 private:
  struct Rule {
    std::string pattern;  // For a name, or else for a path relative to the directory of its file.
    bool is_for_names;
    bool is_for_directories;
    bool ignores;
    // What every match ends with. It spares most paths the real test.
    std::string ending;

    [[nodiscard]] bool matches(const std::string& relative, const std::string& name, bool is_directory) const;
  };

  [[nodiscard]] std::vector<Rule> read_rules(const sys::Path& file) const;

  const sys::FileTree& files_;
  sys::Path work_tree_;
  std::map<sys::Path, std::vector<Rule>> rules_;
  std::vector<Rule> excludes_;
};

// What in a work tree is ignored, and what is tracked all the same.
class Disposables {
 public:
  Disposables(const sys::FileTree& files, const sys::Path& work_tree);

  bool is_ignored(const sys::Path& path, bool is_directory) { return rules_.ignores(path, is_directory); }
  // True if the index has the path, or one below it.
  bool has_tracked(const sys::Path& path);

 private:
  const sys::FileTree& files_;
  sys::Path work_tree_;
  sys::Path git_directory_;
  IgnoredDirectories rules_;
  std::optional<std::vector<std::string>> tracked_;
};

}  // namespace hutch::git
