#include "history/store/tree.h"

#include <algorithm>
#include <array>

#include "sys/error.h"
#include "sys/path.h"

// An entry is stored as "MODE GAP FLAGS SIZE MODIFIED CHANGED INODE CONTENT\0NAME\0", with numbers in decimal.
namespace hutch::history {
namespace {

constexpr int opaque_flag = 1;
constexpr int lacking_flag = 2;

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
  return std::array{"", "ignored", "unreadable", "too large for the store", "nested too deeply", "changing"}.at(
      static_cast<size_t>(gap));
}

bool Entry::looks_like(const Entry& other) const {
  if (gap == Gap::none && other.gap == Gap::none)
    return mode == other.mode && is_opaque == other.is_opaque && (is_directory() || content == other.content);
  if (is_directory() || other.is_directory()) return is_directory() == other.is_directory() && gap == other.gap;
  return mode == other.mode && size == other.size && modified == other.modified && inode == other.inode;
}

std::string encode_tree(const Tree& tree) {
  std::string text;
  for (const auto& entry : tree) {
    const int flags = (entry.is_opaque ? opaque_flag : 0) | (entry.may_lack_names ? lacking_flag : 0);
    text += sys::format("{} {} {} {} {} {} {} {}", entry.mode, static_cast<int>(entry.gap), flags, entry.size,
                        entry.modified, entry.changed, entry.inode, entry.content);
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
    entry.gap = static_cast<Gap>(std::min(rest.number<uint8_t>(), static_cast<uint8_t>(Gap::too_new)));
    const int flags = rest.number<int>();
    entry.is_opaque = (flags & opaque_flag) != 0;
    entry.may_lack_names = (flags & lacking_flag) != 0;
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

Tree Trees::read(const ObjectId& id) const { return id.empty() ? Tree{} : decode_tree(objects_.read(id)); }

Version Trees::version_of(const Entry& entry) const {
  return {.mode = entry.mode,
          .size = entry.size,
          .file = S_ISREG(entry.mode) && entry.has_object() ? objects_.path_of(entry.content) : "",
          .target = S_ISLNK(entry.mode) ? entry.content : ""};
}

const Tree& Trees::remembered(const ObjectId& id) {
  constexpr size_t most_remembered = 512;
  if (const auto known = recent_.find(id); known != recent_.end()) return known->second;
  if (recent_.size() == most_remembered) recent_.clear();
  return recent_[id] = read(id);
}

std::vector<Entry> Trees::trail(const ObjectId& top, const std::string& path) {
  const Tree& roots = remembered(top);
  const auto root = std::ranges::find_if(roots, [&](const Entry& one) {
    return path.starts_with('/') ? sys::is_within(path, one.name) : one.name == ".";
  });
  if (root == roots.end()) return {Entry{}};
  std::vector<Entry> entries{*root};
  for (const auto& name : sys::split(root->name == "." ? path : sys::relative_path(path, root->name), '/')) {
    if (name == ".") continue;
    const Entry& above = entries.back();
    entries.push_back(above.has_tree() ? entry_in(remembered(above.content), name) : Entry{});
    if (entries.back().mode == 0) break;
  }
  return entries;
}

void Trees::compare(const ObjectId& before, const ObjectId& after, const Visit& visit,
                    const std::string& prefix) const {
  if (before == after) return;
  const Tree old_tree = read(before);
  const Tree new_tree = read(after);
  const Entry nothing;
  for (auto a = old_tree.begin(), b = new_tree.begin(); a != old_tree.end() || b != new_tree.end();) {
    const int order = a == old_tree.end() ? 1 : b == new_tree.end() ? -1 : a->name.compare(b->name);
    const Entry& was = order <= 0 ? *a++ : nothing;
    const Entry& is = order >= 0 ? *b++ : nothing;
    const std::string& name = order <= 0 ? was.name : is.name;
    const std::string path = prefix == "./" ? name : prefix + name;
    if (!was.looks_like(is)) visit(path, was, is);
    if (was.gap == Gap::none && is.gap == Gap::none)
      compare(was.has_tree() ? was.content : "", is.has_tree() ? is.content : "", visit, path + "/");
  }
}

}  // namespace hutch::history
