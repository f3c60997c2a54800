#pragma once

#include "planner/facts.h"

namespace hutch::planner {

// An image's files as they are inside. Its links are resolved within it, and never lead to the host's.
class ImageFiles final : public sys::FileTree {
 public:
  // Top first.
  ImageFiles(const Facts& facts, sys::Paths layers) : facts_(facts), layers_(std::move(layers)) {}

  [[nodiscard]] const sys::Node& inspect(const sys::Path& path) const override;
  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t limit) const override;
  [[nodiscard]] int check_access(const sys::Path& path, int mode) const override;

  // The planner has no use for these two.
  [[nodiscard]] std::vector<sys::DirectoryEntry> list(const std::string& directory) const override;
  [[nodiscard]] std::string read_part(const sys::Path& file, uint64_t offset, size_t size) const override;

 private:
  // Empty if no layer has it.
  [[nodiscard]] sys::Path on_host(const sys::Path& path) const;

  const Facts& facts_;
  sys::Paths layers_;
  sys::Node absent_{.error = ENOENT};
};

}  // namespace hutch::planner
