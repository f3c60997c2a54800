#include "changes/tree/entry.h"

#include <algorithm>
#include <array>

#include "plan/plan.h"
#include "sys/error.h"
#include "sys/format.h"
#include "sys/path.h"
#include "sys/text.h"

// An entry is stored as "MODE GAP FLAGS SIZE MODIFIED CHANGED INODE CONTENT\0NAME\0", with numbers in decimal.
namespace hutch::changes {
namespace {

constexpr int opaque_flag = 1;

class TreeText {
 public:
  explicit TreeText(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool is_empty() const { return rest_.empty(); }

  std::string_view until(char end) {
    const size_t size = rest_.find(end);
    if (size == std::string_view::npos) throw sys::Error("a stored folder is cut short", EBADMSG);
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size + 1);
    return taken;
  }

  template <class Number>
  Number number() {
    const auto value = sys::parse_number<Number>(until(' '));
    if (!value) throw sys::Error("a stored folder is damaged", EBADMSG);
    return *value;
  }

 private:
  std::string_view rest_;
};

}  // namespace

std::string_view describe(Gap gap) {
  return std::array{"",
                    "a tool's to rebuild",
                    "unreadable",
                    "too large for the store",
                    "nested too deeply",
                    "being written",
                    "too large to copy"}
      .at(static_cast<size_t>(gap));
}

Entry Entry::of(const sys::Stat& status) {
  if (!S_ISREG(status.st_mode)) return {.mode = status.st_mode};
  return {.mode = status.st_mode,
          .size = status.st_size,
          .modified = sys::nanoseconds(status.st_mtim),
          .changed = sys::nanoseconds(status.st_ctim),
          .inode = status.st_ino};
}

Entry Entry::of(const sys::Stat& status, int parent, const std::string& name, std::string file) {
  Entry entry = of(status);
  if (entry.is_regular()) entry.file = std::move(file);
  if (!S_ISLNK(entry.mode)) return entry;
  const auto target = sys::read_link(name, parent);
  if (!target) return {};
  return {.mode = entry.mode, .size = status.st_size, .modified = sys::nanoseconds(status.st_mtim), .content = *target};
}

Entry Entry::at(const std::string& file) {
  const sys::Fd found = sys::try_open_exact(file, O_PATH | O_NOFOLLOW);
  if (!found && errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != ENAMETOOLONG)
    sys::fail("inspect " + file);
  if (!found) return {};
  const sys::Stat status = sys::stat_of(found.get());
  if (plan::marks_absence(status.st_mode) &&
      (S_ISDIR(status.st_mode) ? sys::list_directory(file).empty() : status.st_size == 0))
    return {};
  return of(status, found.get(), "", file);
}

bool Entry::looks_like(const Entry& other) const {
  if (gap == Gap::none && other.gap == Gap::none)
    return mode == other.mode && is_opaque == other.is_opaque && (is_directory() || content == other.content);
  if (is_directory() || other.is_directory())
    return is_directory() == other.is_directory() && gap == other.gap && modified == other.modified;
  return mode == other.mode && size == other.size && modified == other.modified && inode == other.inode;
}

bool Entry::is_untouched_since(const Entry& earlier) const {
  if (is_directory() || earlier.is_directory()) return is_directory() == earlier.is_directory();
  if (!is_regular()) return mode == earlier.mode && content == earlier.content;
  // Not the change time, which a new link or a rename moves.
  return mode == earlier.mode && size == earlier.size && modified == earlier.modified && inode == earlier.inode;
}

std::string encode_tree(const Tree& tree) {
  std::string text;
  for (const auto& entry : tree) {
    text += sys::format("{} {} {} {} {} {} {} {}", entry.mode, static_cast<int>(entry.gap),
                        entry.is_opaque ? opaque_flag : 0, entry.size, entry.modified, entry.changed, entry.inode,
                        entry.content);
    text += '\0' + entry.name + '\0';
  }
  return text;
}

Tree decode_tree(std::string_view text) {
  Tree tree;
  tree.reserve(std::ranges::count(text, '\0') / 2);
  for (TreeText rest(text); !rest.is_empty();) {
    Entry& entry = tree.emplace_back();
    entry.mode = rest.number<mode_t>();
    entry.gap = static_cast<Gap>(std::min(rest.number<uint8_t>(), static_cast<uint8_t>(Gap::linked)));
    entry.is_opaque = (rest.number<int>() & opaque_flag) != 0;
    entry.size = rest.number<int64_t>();
    entry.modified = rest.number<int64_t>();
    entry.changed = rest.number<int64_t>();
    entry.inode = rest.number<uint64_t>();
    entry.content = rest.until('\0');
    entry.name = rest.until('\0');
  }
  return tree;
}

const Entry& entry_in(const Tree& tree, std::string_view name) {
  static const Entry nothing;
  const auto found = std::ranges::lower_bound(tree, name, std::less<>(), &Entry::name);
  return found != tree.end() && found->name == name ? *found : nothing;
}

}  // namespace hutch::changes
