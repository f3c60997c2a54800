#pragma once

#include "planner/files/layout.h"

namespace hutch::planner {

// The host's tree, but with each state directory as the command will find it: what earlier runs
// kept there, and what is about to be imported.
class TreeWithState final : public sys::FileTree {
 public:
  TreeWithState(const sys::FileTree& host, const Layout& layout, const std::vector<plan::Import>& imports);

  // What only the host has in a state directory counts as there, so that it can be hidden or protected in advance.
  [[nodiscard]] const sys::Node& inspect(const Path& path) const override;
  [[nodiscard]] std::vector<sys::DirectoryEntry> list(const std::string& directory) const override;
  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t limit) const override {
    return host_.read(file, limit);
  }
  [[nodiscard]] std::string read_part(const Path& file, uint64_t offset, size_t size) const override {
    return host_.read_part(file, offset, size);
  }
  [[nodiscard]] int check_access(const Path& path, int mode) const override { return host_.check_access(path, mode); }

 private:
  void foresee(const Path& path, mode_t type);

  const sys::FileTree& host_;
  const Layout& layout_;
  std::map<Path, mode_t> coming_;
  sys::Node file_{.mode = S_IFREG};
  sys::Node directory_{.mode = S_IFDIR};
};

}  // namespace hutch::planner
