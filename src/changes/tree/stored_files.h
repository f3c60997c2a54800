#pragma once

#include "changes/tree/store.h"
#include "sys/file_tree.h"

namespace hutch::changes {

// Entries as files, for the readers of git's ignore files and indexes. It lists no folder.
class StoredFiles final : public sys::FileTree {
 public:
  // `side` takes absolute paths. Where it has no regular file, the host's shows.
  StoredFiles(const ContentStore& store, Side side) : store_(store), side_(std::move(side)) {}

  [[nodiscard]] const sys::Node& inspect(const sys::Path& path) const override;
  [[nodiscard]] std::vector<sys::DirectoryEntry> list(const std::string& /*directory*/) const override { return {}; }
  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t limit) const override;
  [[nodiscard]] std::string read_part(const sys::Path& file, uint64_t offset, size_t size) const override;
  [[nodiscard]] int check_access(const sys::Path& path, int mode) const override;

 private:
  const ContentStore& store_;
  Side side_;
  sys::HostFiles host_;
  mutable std::map<std::string, sys::Node> nodes_;
};

// The paths that two of git's indexes stage differently. Nothing if that can't be told.
std::optional<Strings> compare_indexes(const ContentStore& store, const Entry& one, const Entry& other);

}  // namespace hutch::changes
