#pragma once

#include <map>

#include "git/config.h"

// Where a repository keeps its files.
namespace hutch::git {

struct Repository {
  sys::Path directory;
  sys::Path common;  // Differs for a linked worktree.
};

// The nearest directory at or above `start` that has a `.git`. The search ends at a directory that
// is not `owner`'s, as git's own does, and never reaches `home` or `/`.
std::optional<sys::Path> find_work_tree(const sys::FileTree& files, const sys::Path& start, const sys::Path& home,
                                        uid_t owner);

// The repository that the `.git` file of `work_tree` names. Anyone who can write the work tree can
// write that file, so it is no evidence by itself.
std::optional<Repository> follow_pointer(const sys::FileTree& files, const sys::Path& work_tree);

// Its `.git`, or the folder that this names.
sys::Path git_directory_of(const sys::FileTree& files, const sys::Path& work_tree);

// By the entries of its folder.
bool is_bare_repository(const std::vector<sys::DirectoryEntry>& entries);

// Where a git directory keeps what its worktrees share: itself, unless it has a `commondir`.
sys::Path common_directory_of(const sys::FileTree& files, const sys::Path& directory);

// True if the repository says, from its own side, that `work_tree` is one of its work trees.
bool points_back(const sys::FileTree& files, const UserFiles& user, const Repository& repository,
                 const sys::Path& work_tree);

// The files of repositories, their worktrees and their submodules that make git run code.
class ProgramFiles {
 public:
  ProgramFiles(const sys::FileTree& files, const UserFiles& user) : files_(files), user_(user) {}

  // `work_tree` may be empty. Throws if there are too many submodules and worktrees.
  void add_repository(const sys::Path& directory, sys::Path work_tree);
  // Adds a `.git` that is a file.
  void add_pointer(const std::string& dot_git);

  // Something that a repository's own files name, wherever it is.
  struct Reference {
    enum class Kind : uint8_t { objects, remote, hooks, include };

    Kind kind;
    std::string path;
  };

  // These three are as git would open them, links and all. They need not exist.
  Strings pointers;  // `.git`, `commondir` and `gitdir`.
  Strings configs;
  Strings programs;  // Hooks, and included configs.
  sys::Paths hooked_work_trees;
  bool has_remotes = false;
  // By repository: what other files than its own config say of remotes, branches and submodules.
  std::map<sys::Path, std::vector<Config::Item>> outer_settings;

  sys::Paths repositories;
  sys::Paths worktree_lists;
  std::vector<std::pair<sys::Path, sys::Path>> worktrees;  // Each one's folder in the repository, and its `.git` file.
  sys::Paths submodule_checkouts;
  std::vector<Reference> references;

 private:
  void count_visit(const sys::Path& directory);
  void add_worktree(const sys::Path& directory);
  void add_configured_programs(const Config& config, const sys::Path& directory, const sys::Path& work_tree);
  void add_programs_in(const Config& config, std::string line, const sys::Path& start);
  void add_references(const Config& config, const sys::Path& directory, const sys::Path& work_tree);
  void add_submodules(const Config& config, const sys::Path& directory, const sys::Path& work_tree);
  void find_module_directories(const sys::Path& parent);

  const sys::FileTree& files_;
  const UserFiles& user_;
  size_t visits_ = 0;
};

}  // namespace hutch::git
