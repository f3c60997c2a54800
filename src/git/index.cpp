#include "git/index.h"

#include <algorithm>
#include <array>

#include "sys/error.h"
#include "sys/text.h"

// The format is in gitformat-index(5).
namespace hutch::git {
namespace {

class IndexReader {
 public:
  IndexReader(const sys::FileTree& files, const sys::Path& index, size_t hash_bytes)
      : files_(files), index_(index), hash_bytes_(hash_bytes) {}

  // Moves to the next entry. False after the last, and if the file makes no sense.
  bool advance() {
    if (version_ == 0) {
      is_malformed = !look_ahead(12) || !rest_.starts_with("DIRC") || number(4, 4) == 0;
      if (is_malformed) return false;
      version_ = number(4, 4);
      left_ = number(8, 4);
      rest_.remove_prefix(12);
    }
    // A split index starts with nameless entries, which stand for some of its shared part.
    while (left_-- > 0 && read_entry()) {
      if (!name.empty()) return true;
    }
    return false;
  }

  // True once all entries are read, if more of them are in another file.
  bool is_split() { return look_ahead(4) && rest_.starts_with("link"); }

  IndexEntry entry;
  std::string name;
  std::string staged;  // The object's id, and the flags.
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

  bool read_entry() {
    size_t at = 40 + hash_bytes_;
    is_malformed = true;
    if (!look_ahead(at + 4)) return false;
    entry = {.mode = number(24, 4), .size = number(36, 4)};
    const uint32_t flags = number(at, 2);
    at += (flags & 0x4000) != 0 ? 4 : 2;
    staged = rest_.substr(40, at - 40);
    // Version 4 says how much of the name before to drop.
    size_t dropped = version_ == 4 ? 0 : name.size();
    for (bool more = version_ == 4; more && at < rest_.size(); ++at) {
      more = (rest_[at] & 0x80) != 0;
      dropped = (dropped << 7) + (rest_[at] & 0x7F) + (more ? 1 : 0);
    }
    const size_t end = rest_.find('\0', at);
    if (end == std::string_view::npos || dropped > name.size()) return false;
    name.replace(name.size() - dropped, dropped, rest_.substr(at, end - at));
    if ((name.empty() && entry.mode == 0) || std::min<size_t>(name.size(), 0xFFF) != (flags & 0xFFF)) return false;
    rest_.remove_prefix(std::min(version_ == 4 ? end + 1 : (end + 8) & ~size_t{7}, rest_.size()));
    is_malformed = false;
    return true;
  }

  const sys::FileTree& files_;
  const sys::Path& index_;
  size_t hash_bytes_;
  uint32_t version_ = 0;
  uint64_t offset_ = 0;
  bool is_whole_ = false;
  std::string bytes_;
  std::string_view rest_;
  uint32_t left_ = 0;
};

// The file doesn't say whether it has SHA-1 or SHA-256, but only one of them makes sense of it.
constexpr std::array<size_t, 2> hash_sizes{20, 32};
constexpr size_t most_bytes_of_paths = 128 * sys::mebibyte;

Strings paths_where(const sys::FileTree& files, const sys::Path& index, bool (*is_wanted)(const IndexEntry&)) {
  Strings paths;
  size_t bytes = 0;
  const auto add_from = [&](const sys::Path& file) {
    for (const size_t hash_bytes : hash_sizes) {
      IndexReader reader(files, file, hash_bytes);
      while (reader.advance()) {
        // Version 4 can spell a long path in a few bytes.
        bytes += reader.name.size();
        if (is_wanted(reader.entry)) paths.push_back(reader.name);
        if (bytes > most_bytes_of_paths)
          throw sys::Error(sys::format("{} names over 128 MiB of paths; remove it, and run `git reset`", file));
      }
      if (!reader.is_malformed) return;
    }
  };
  add_from(index);
  for (const auto& entry : files.check_access(index.parent(), R_OK) == 0 ? files.list(index.parent())
                                                                         : std::vector<sys::DirectoryEntry>{}) {
    if (entry.name.starts_with("sharedindex.")) add_from(index.parent() / entry.name);
  }
  if (!std::ranges::is_sorted(paths)) std::ranges::sort(paths);
  return paths;
}

std::optional<IndexEntry> find_in_file(const sys::FileTree& files, const sys::Path& index, const std::string& path) {
  for (const size_t hash_bytes : hash_sizes) {
    IndexReader reader(files, index, hash_bytes);
    while (reader.name < path && reader.advance()) {
    }
    if (!reader.is_malformed) return reader.name == path ? std::optional(reader.entry) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

std::optional<IndexEntry> find_in_index(const sys::FileTree& files, const sys::Path& index, const std::string& path) {
  const auto entry = find_in_file(files, index, path);
  if (entry || files.check_access(index.parent(), R_OK) != 0) return entry;
  // Git touches the shared part that is in use.
  sys::Path shared;
  for (const auto& other : files.list(index.parent())) {
    const sys::Path file = index.parent() / other.name;
    if (other.name.starts_with("sharedindex.") &&
        (shared.empty() || files.inspect(file).changed > files.inspect(shared).changed))
      shared = file;
  }
  return shared.empty() ? std::nullopt : find_in_file(files, shared, path);
}

Strings paths_in_index(const sys::FileTree& files, const sys::Path& index) {
  return paths_where(files, index, [](const IndexEntry&) { return true; });
}

bool has_within(const Strings& sorted, const std::string& path) {
  const auto below = std::ranges::lower_bound(sorted, path + "/");
  return std::ranges::binary_search(sorted, path) || (below != sorted.end() && below->starts_with(path + "/"));
}

Strings gitlinks_in_index(const sys::FileTree& files, const sys::Path& index) {
  return paths_where(files, index,
                     [](const IndexEntry& entry) { return (entry.mode & S_IFMT) == (S_IFDIR | S_IFLNK); });
}

std::optional<Strings> entries_that_differ(const sys::FileTree& files, const sys::Path& one, const sys::Path& other) {
  for (const size_t hash_bytes : hash_sizes) {
    IndexReader a(files, one, hash_bytes);
    IndexReader b(files, other, hash_bytes);
    Strings paths;
    size_t bytes = 0;
    for (bool has_a = a.advance(), has_b = b.advance(); (has_a || has_b) && bytes <= most_bytes_of_paths;) {
      const int order = !has_a ? 1 : !has_b ? -1 : a.name.compare(b.name);
      if (order != 0 || a.staged != b.staged || a.entry.mode != b.entry.mode)
        bytes += paths.emplace_back(order <= 0 ? a.name : b.name).size();
      if (order <= 0) has_a = a.advance();
      if (order >= 0) has_b = b.advance();
    }
    if (!a.is_malformed && !b.is_malformed && !a.is_split() && !b.is_split() && bytes <= most_bytes_of_paths)
      return paths;
  }
  return std::nullopt;
}

}  // namespace hutch::git
