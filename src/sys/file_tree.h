#pragma once

#include <unordered_map>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::sys {

// What is at one path, without following a link there.
struct Node {
  int error = 0;
  mode_t mode = 0;
  uid_t owner = 0;
  uint64_t size = 0;
  int64_t changed = 0;  // In nanoseconds.
  std::string target;   // Of a link.
  uint64_t inode = 0;
  uint64_t device = 0;
};

struct Link {
  Path path;
  std::string target;
};

struct Resolved {
  Path path;                // Free of links, as far as it exists.
  std::vector<Link> links;  // Those that were followed to get there.
  mode_t mode = 0;
  int error = 0;

  [[nodiscard]] bool exists() const { return error == 0; }
  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
  [[nodiscard]] bool is_file() const { return S_ISREG(mode); }
};

// A tree of files that can only be read: the host's, or one that a test made up.
class FileTree {
 public:
  FileTree() = default;
  FileTree(const FileTree&) = delete;
  FileTree& operator=(const FileTree&) = delete;
  virtual ~FileTree() = default;

  // The path's directory must be free of links. The answer for a path never changes.
  [[nodiscard]] virtual const Node& inspect(const Path& path) const = 0;
  // Sorted by name. Empty if there is no such directory; throws if there is one that can't be listed.
  [[nodiscard]] virtual std::vector<DirectoryEntry> list(const std::string& directory) const = 0;
  // Nothing unless it is a readable regular file of at most `limit` bytes.
  [[nodiscard]] virtual std::optional<std::string> read(const std::string& file, size_t limit) const = 0;
  // Up to `size` bytes from `offset` on; none if the file can't be read.
  [[nodiscard]] virtual std::string read_part(const Path& file, uint64_t offset, size_t size) const = 0;
  // As access(2): 0, or the errno.
  [[nodiscard]] virtual int check_access(const Path& path, int mode) const = 0;

  // Follows an absolute path one component at a time, to learn which links it relies on.
  [[nodiscard]] Resolved resolve(std::string_view spelled) const;
  [[nodiscard]] bool exists(std::string_view spelled) const { return resolve(spelled).exists(); }
  [[nodiscard]] bool is_executable(const Resolved& file) const {
    return file.is_file() && check_access(file.path, X_OK) == 0;
  }
};

// The files that this process sees. Make a new one to see later changes.
class HostFiles final : public FileTree {
 public:
  [[nodiscard]] const Node& inspect(const Path& path) const override;
  [[nodiscard]] std::vector<DirectoryEntry> list(const std::string& directory) const override;
  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t limit) const override;
  [[nodiscard]] std::string read_part(const Path& file, uint64_t offset, size_t size) const override;
  [[nodiscard]] int check_access(const Path& path, int mode) const override;

 private:
  mutable std::unordered_map<std::string, Node> seen_;
};

}  // namespace hutch::sys
