#pragma once

#include <map>

#include "planner/facts.h"

namespace hutch::planner {

// An image's files as they are inside. Its links are resolved within it, and never lead to the host's.
class ImageFiles final : public sys::FileTree {
 public:
  // The layers of an overlay, top first.
  ImageFiles(const Facts& facts, sys::Paths layers);

  [[nodiscard]] const sys::Node& inspect(const sys::Path& path) const override;
  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t limit) const override;
  [[nodiscard]] int check_access(const sys::Path& path, int mode) const override;

  // The planner has no use for these two.
  [[nodiscard]] std::vector<sys::DirectoryEntry> list(const std::string& directory) const override;
  [[nodiscard]] std::string read_part(const sys::Path& file, uint64_t offset, size_t size) const override;

 private:
  // Top first: a folder can be merged from several layers. Empty if there is nothing at the path.
  [[nodiscard]] const sys::Paths& on_host(const sys::Path& path) const;

  const Facts& facts_;
  mutable std::map<sys::Path, sys::Paths> places_;
  sys::Node absent_{.error = ENOENT};
};

}  // namespace hutch::planner
