#include "changes/tree/stored_files.h"

#include "git/index.h"

namespace hutch::changes {

const sys::Node& StoredFiles::inspect(const sys::Path& path) const {
  const Entry entry = side_(path);
  if (!entry.is_regular() || store_.is_lost(entry)) return host_.inspect(path);
  return nodes_.try_emplace(path, sys::Node{.mode = entry.mode, .size = static_cast<uint64_t>(entry.size)})
      .first->second;
}

std::optional<std::string> StoredFiles::read(const std::string& file, size_t limit) const {
  const Entry entry = side_(file);
  const sys::Fd opened = store_.open(entry);
  if (!opened) return host_.read(file, limit);
  if (static_cast<size_t>(entry.size) > limit) return std::nullopt;
  return read_at(opened.get(), 0, entry.size);
}

std::string StoredFiles::read_part(const sys::Path& file, uint64_t offset, size_t size) const {
  const sys::Fd opened = store_.open(side_(file));
  return opened ? read_at(opened.get(), static_cast<int64_t>(offset), size) : host_.read_part(file, offset, size);
}

int StoredFiles::check_access(const sys::Path& path, int mode) const {
  return store_.open(side_(path)) ? 0 : host_.check_access(path, mode);
}

std::optional<Strings> compare_indexes(const ContentStore& store, const Entry& one, const Entry& other) {
  if (!one.is_regular() || !other.is_regular() || store.is_lost(one) || store.is_lost(other)) return std::nullopt;
  // Nothing can be below a device, so no file of the host's stands in for one that has gone.
  const sys::Path first("/dev/null/one");
  const StoredFiles files(store, [&](const std::string& path) { return path == first.text() ? one : other; });
  return git::entries_that_differ(files, first, sys::Path("/dev/null/other"));
}

}  // namespace hutch::changes
