#pragma once

#include "history/drafts/bases.h"
#include "history/selection.h"
#include "sys/file_tree.h"

namespace hutch::history {

// What a draft has done, and has not landed.
Differences differences_of(Draft& draft, Bases& bases, const Selection& selection, Strings& notes);

// What it has done since one of its checkpoints.
Differences differences_since(Draft& draft, Bases& bases, Store& store, const ObjectId& tree);

// The project's files as the draft has them, as far as reading them goes.
class DraftedFiles final : public sys::FileTree {
 public:
  explicit DraftedFiles(const Draft& draft) : draft_(draft) {}

  [[nodiscard]] const sys::Node& inspect(const sys::Path& path) const override { return host_.inspect(place_of(path)); }
  [[nodiscard]] std::vector<sys::DirectoryEntry> list(const std::string& directory) const override {
    return host_.list(directory);
  }
  [[nodiscard]] std::optional<std::string> read(const std::string& file, size_t limit) const override {
    return host_.read(place_of(sys::Path(file)), limit);
  }
  [[nodiscard]] std::string read_part(const sys::Path& file, uint64_t offset, size_t size) const override {
    return host_.read_part(place_of(file), offset, size);
  }
  [[nodiscard]] int check_access(const sys::Path& path, int mode) const override {
    return host_.check_access(place_of(path), mode);
  }

 private:
  [[nodiscard]] sys::Path place_of(const sys::Path& path) const;

  const Draft& draft_;
  sys::HostFiles host_;
};

}  // namespace hutch::history
