#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

namespace hutch::history {

// Paths here are relative to the project, or absolute if they are in a git directory outside it.
inline bool is_git_data(const std::string& path) {
  return path.starts_with('/') || ("/" + path + "/").find("/.git/") != std::string::npos;
}

// True for a file in the object store of a git directory, LFS's too. Its name says what it holds.
bool is_git_object(const std::string& path);

// What is at one path, in the project, a draft or a checkpoint.
struct Version {
  // Git needs several times a file's size in memory to merge it.
  static constexpr int64_t most_merged_bytes = int64_t{8} << 20;

  mode_t mode = 0;  // 0 if there is nothing.
  int64_t size = 0;
  std::string file;    // Where a regular file's content is. Empty if it was not kept.
  std::string target;  // Of a link.

  static Version of(const std::string& path, const struct stat& status);

  // True for what git could track.
  [[nodiscard]] bool is_file() const { return S_ISREG(mode) || S_ISLNK(mode); }
  [[nodiscard]] bool is_lost() const { return S_ISREG(mode) && file.empty(); }
  // A link's is its target, and anything else's is empty.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool is_binary() const;
};

// The same mode and content; for git's index, the same entries, whatever it has cached of the files.
bool is_equivalent(const std::string& path, const Version& one, const Version& other);

struct Difference {
  std::string path;
  Version before;
  Version after;
  std::string remark;  // Why it would not land as it is.
  bool is_protected = false;
  bool is_against_host = false;  // A draft's base is not known, so `before` has the host's later changes too.
};

using Differences = std::vector<Difference>;

}  // namespace hutch::history
