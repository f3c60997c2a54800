#include "git/index.h"

#include <algorithm>

// The format is in gitformat-index(5).
namespace hutch::git {
namespace {

class IndexReader {
 public:
  IndexReader(const sys::FileTree& files, const sys::Path& index, size_t hash_bytes)
      : files_(files), index_(index), hash_bytes_(hash_bytes) {}

  std::optional<IndexEntry> find(const std::string& path) {
    if (!look_ahead(12) || !rest_.starts_with("DIRC")) return std::nullopt;
    version_ = number(4, 4);
    uint32_t left = number(8, 4);
    rest_.remove_prefix(12);
    for (; left > 0 && name_ < path; --left) {
      const auto entry = next();
      if (!entry || name_ == path) return entry;
    }
    return std::nullopt;
  }

  bool is_malformed = false;

 private:
  static constexpr size_t longest_entry = 8192;

  // Has the longest entry at hand, unless the file ends sooner. True if at least `size` bytes are.
  bool look_ahead(size_t size) {
    if (rest_.size() < longest_entry && !is_whole_) {
      const std::string more = files_.read_part(index_, offset_, 2 * longest_entry);
      offset_ += more.size();
      is_whole_ = more.size() < 2 * longest_entry;
      rest_ = bytes_ = std::string(rest_) + more;
    }
    return rest_.size() >= size;
  }

  [[nodiscard]] uint32_t number(size_t offset, size_t size) const {
    uint32_t value = 0;
    for (const unsigned char byte : rest_.substr(offset, size)) value = (value << 8) | byte;
    return value;
  }

  std::optional<IndexEntry> next() {
    size_t at = 40 + hash_bytes_;
    is_malformed = true;
    if (!look_ahead(at + 4)) return std::nullopt;
    const IndexEntry entry{.mode = number(24, 4), .size = number(36, 4)};
    const uint32_t flags = number(at, 2);
    at += (flags & 0x4000) != 0 ? 4 : 2;
    // Version 4 says how much of the name before to drop.
    size_t dropped = version_ == 4 ? 0 : name_.size();
    for (bool more = version_ == 4; more && at < rest_.size(); ++at) {
      more = (rest_[at] & 0x80) != 0;
      dropped = (dropped << 7) + (rest_[at] & 0x7F) + (more ? 1 : 0);
    }
    const size_t end = rest_.find('\0', at);
    if (end == std::string_view::npos || dropped > name_.size()) return std::nullopt;
    name_.replace(name_.size() - dropped, dropped, rest_.substr(at, end - at));
    if (name_.empty() || std::min<size_t>(name_.size(), 0xFFF) != (flags & 0xFFF)) return std::nullopt;
    rest_.remove_prefix(std::min(version_ == 4 ? end + 1 : (end + 8) & ~size_t{7}, rest_.size()));
    is_malformed = false;
    return entry;
  }

  const sys::FileTree& files_;
  const sys::Path& index_;
  size_t hash_bytes_;
  uint32_t version_ = 0;
  uint64_t offset_ = 0;
  bool is_whole_ = false;
  std::string bytes_;
  std::string_view rest_;
  std::string name_;
};

}  // namespace

std::optional<IndexEntry> find_in_index(const sys::FileTree& files, const sys::Path& index, const std::string& path) {
  // The file doesn't say whether it has SHA-1 or SHA-256, but only one of them makes sense of it.
  for (const size_t hash_bytes : {20, 32}) {
    IndexReader reader(files, index, hash_bytes);
    if (const auto entry = reader.find(path); !reader.is_malformed) return entry;
  }
  return std::nullopt;
}

}  // namespace hutch::git
