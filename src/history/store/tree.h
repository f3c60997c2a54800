#pragma once

#include <map>

#include "history/store/objects.h"
#include "history/version.h"
#include "sys/text.h"

namespace hutch::history {

// Why a snapshot has no content for something that was there. The numbers are stored.
enum class Gap : uint8_t { none = 0, ignored = 1, unreadable = 2, too_large = 3, too_deep = 4, too_new = 5 };

std::string_view describe(Gap gap);

struct Entry {
  std::string name;
  mode_t mode = 0;  // 0 if there is nothing.
  Gap gap = Gap::none;
  bool is_opaque = false;       // A directory of a draft's that covers the host's.
  bool may_lack_names = false;  // A directory that changed before a snapshot in the background got to it.
  int64_t size = 0;
  // With these unchanged, a file need not be read again. `changed` is 0 if that can't be relied on.
  int64_t modified = 0;
  int64_t changed = 0;
  uint64_t inode = 0;
  std::string content;  // The id of a file or tree, or a link's target.

  [[nodiscard]] bool is_directory() const { return S_ISDIR(mode); }
  [[nodiscard]] bool has_tree() const { return is_directory() && gap == Gap::none; }
  [[nodiscard]] bool has_object() const { return gap == Gap::none && (is_directory() || S_ISREG(mode)); }
  // True if restoring one over the other would change nothing at this path itself.
  [[nodiscard]] bool looks_like(const Entry& other) const;
  bool operator==(const Entry&) const = default;
};

// Sorted by name. A snapshot's top tree has "." for the project, and the absolute path of a git
// directory that is outside it. Paths below the first are relative, and below the second absolute.
using Tree = std::vector<Entry>;

std::string encode_tree(const Tree& tree);
Tree decode_tree(std::string_view text);
// One with mode 0 if there is none.
const Entry& entry_in(const Tree& tree, std::string_view name);

// Reads the trees of snapshots. An empty id is an empty tree.
class Trees {
 public:
  explicit Trees(const Objects& objects) : objects_(objects) {}

  [[nodiscard]] Tree read(const ObjectId& id) const;
  [[nodiscard]] Version version_of(const Entry& entry) const;

  // The entries from a top tree down to `path`, as far as they exist. Then one with mode 0 if they stop short.
  std::vector<Entry> trail(const ObjectId& top, const std::string& path);
  Entry find(const ObjectId& top, const std::string& path) { return trail(top, path).back(); }

  // Visits each path at which two snapshots differ, parents first. It doesn't look below a gap.
  using Visit = std::function<void(const std::string& path, const Entry& before, const Entry& after)>;
  void compare(const ObjectId& before, const ObjectId& after, const Visit& visit, const std::string& prefix = "") const;

 private:
  const Tree& remembered(const ObjectId& id);

  const Objects& objects_;
  std::map<ObjectId, Tree> recent_;
};

}  // namespace hutch::history
