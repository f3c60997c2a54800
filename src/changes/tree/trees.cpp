#include "changes/tree/trees.h"

#include <algorithm>
#include <span>

#include "sys/path.h"
#include "sys/text.h"

namespace hutch::changes {

Tree Trees::read(const ObjectId& id) const { return id.empty() ? Tree{} : decode_tree(objects_.read(id)); }

const Tree& Trees::remembered(const ObjectId& id) {
  constexpr size_t most_entries = 10'000;
  if (const auto known = recent_.find(id); known != recent_.end()) return known->second;
  Tree tree = read(id);
  // Never for a few large folders, which would then be read again for each of their files.
  if (remembered_entries_ > most_entries && recent_.size() > 64) {
    recent_.clear();
    remembered_entries_ = 0;
  }
  remembered_entries_ += tree.size();
  return recent_[id] = std::move(tree);
}

std::vector<Entry> Trees::trail(const ObjectId& top, const std::string& path) {
  const Entry* root = nullptr;
  for (const auto& one : remembered(top)) {
    if (path.starts_with('/') ? sys::is_within(path, one.name) : one.name == ".") root = &one;
  }
  if (root == nullptr) return {Entry{}};
  std::vector<Entry> entries{*root};
  for (const auto& name : sys::split(root->name == "." ? path : sys::relative_path(path, root->name), '/')) {
    if (name == ".") continue;
    const Entry& above = entries.back();
    entries.push_back(above.has_tree() ? entry_in(remembered(above.content), name) : Entry{});
    if (!entries.back().exists()) break;
  }
  return entries;
}

void Trees::compare(const ObjectId& before, const ObjectId& after, const Visit& visit, const std::string& prefix,
                    bool counts_times) const {
  if (before == after) return;
  const Tree old_tree = read(before);
  const Tree new_tree = read(after);
  const Entry nothing;
  const auto is_left_out = [](const Entry& entry) { return entry.is_directory() && !entry.has_tree(); };
  for (auto a = old_tree.begin(), b = new_tree.begin(); a != old_tree.end() || b != new_tree.end();) {
    const int order = a == old_tree.end() ? 1 : b == new_tree.end() ? -1 : a->name.compare(b->name);
    const Entry& was = order <= 0 ? *a++ : nothing;
    const Entry& is = order >= 0 ? *b++ : nothing;
    const std::string& name = order <= 0 ? was.name : is.name;
    const std::string path = prefix == "./" ? name : prefix + name;
    if (!was.looks_like(is) || (counts_times && was.modified != is.modified)) visit(path, was, is);
    if (!is_left_out(was) && !is_left_out(is))
      compare(was.has_tree() ? was.content : "", is.has_tree() ? is.content : "", visit, path + "/", counts_times);
  }
}

ChangeSet Trees::changes(const ObjectId& before, const ObjectId& after) const {
  ChangeSet found;
  compare(before, after,
          [&](const std::string& path, const Entry& was, const Entry& is) { found.push_back({path, was, is}); });
  sort_by_path(found);
  return found;
}

ObjectId Trees::with(const ObjectId& top, const std::string& path, const Entry& entry) {
  return with_below(top, sys::split("./" + path, '/'), entry);
}

ObjectId Trees::with_below(const ObjectId& id, std::span<const std::string> names, const Entry& entry) {
  Tree tree = read(id);
  Entry wanted = entry;
  if (names.size() > 1) {
    wanted = entry_in(tree, names[0]);
    if (!wanted.has_tree()) return id;
    wanted.content = with_below(wanted.content, names.subspan(1), entry);
  }
  wanted.name = names[0];
  std::erase_if(tree, [&](const Entry& one) { return one.name == wanted.name; });
  if (wanted.exists()) tree.insert(std::ranges::lower_bound(tree, wanted.name, {}, &Entry::name), wanted);
  return objects_.add_bytes(encode_tree(tree));
}

void sort_by_path(ChangeSet& changes) {
  if (!std::ranges::is_sorted(changes, {}, &Change::path)) std::ranges::sort(changes, {}, &Change::path);
}

}  // namespace hutch::changes
