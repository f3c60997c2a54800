#include "changes/sources/overlay.h"

#include <algorithm>
#include <set>

#include "changes/repository/parts.h"
#include "changes/sources/layers.h"
#include "changes/tree/stored_files.h"
#include "sys/walk.h"

namespace hutch::changes {

Overlay::Overlay(ContentStore& store, const Draft& draft)
    : bases(draft.read_bases(store)), store_(store), draft_(draft), tree_(draft.tree) {
  for (const auto& root : draft.own_roots()) {
    const auto visit = [&](const sys::Found& found) {
      if (found.path == root.name && !draft.is_held) return true;
      Entry entry = Entry::of(found.status, found.parent, found.name, "");
      if (found.is_too_deep) entry.gap = Gap::too_deep;
      // A held draft's folders only lead to its files.
      if (!draft.is_held || !entry.is_directory()) note(found.path, std::move(entry));
      return true;
    };
    const auto enter = [&](const sys::Found& found, int opened, auto&) {
      if (is_opaque(opened)) note_removals_below(found.path, lower(found.path));
    };
    sys::Walker{.visit = visit, .enter = enter}.walk(AT_FDCWD, root.location, root.name);
  }
}

Overlay::Overlay(ContentStore& store, const Draft& draft, const ObjectId& checkpoint)
    : store_(store), draft_(draft), tree_(draft.tree) {
  if (const Tree roots = store.trees.read(checkpoint); entry_in(roots, "@tree").exists())
    tree_ = entry_in(roots, "@tree").content;
  for (const auto& root : store.trees.read(checkpoint)) {
    if (root.name.starts_with('@')) continue;
    const auto visit = [&](const std::string& path, const Entry&, const Entry& entry) {
      if (entry.is_opaque) note_removals_below(path, lower(path));
      note(path, entry);
    };
    store.trees.compare("", root.content, visit, root.name + "/");
  }
}

void Overlay::note(const std::string& path, Entry entry) {
  if (entry.is_whiteout()) entry = {};
  if (!entry.is_directory()) note_removals_below(path, lower(path));
  entry.is_opaque = false;
  own_[path] = std::move(entry);
}

void Overlay::note_removals_below(const std::string& path, const Entry& folder) {
  if (folder.has_tree() && !folder.content.empty()) {
    const auto visit = [&](const std::string& below, const Entry& entry, const Entry&) {
      own_.try_emplace(below);
      if (!entry.has_tree()) note_removals_below(below, entry);
    };
    store_.trees.compare(folder.content, "", visit, path + "/");
  } else if (folder.is_directory() && !draft_.layers.empty()) {
    const auto visit = [&](const sys::Found& found) {
      if (found.path != path) own_.try_emplace(found.path);
      return true;
    };
    sys::Walker{.visit = visit}.walk(AT_FDCWD, draft_.place_in(store_.layers() + "/" + draft_.layers.back(), path),
                                     path);
  }
}

Entry Overlay::lower(const std::string& path) const { return frozen_entry(store_, draft_, tree_, path); }

Entry Overlay::at(const std::string& path) const {
  const auto own = own_.find(path);
  if (own == own_.end()) return lower(path);
  Entry entry = own->second;
  if (entry.is_regular() && entry.gap == Gap::none && entry.content.empty()) entry.file = draft_.upper_of(path);
  return entry;
}

Entry Overlay::base(const std::string& path) const {
  const auto known = bases.find(path);
  return known != bases.end() ? known->second : lower(path);
}

void Overlay::add_if_changed(ChangeSet& changes, Change change) const {
  if (!are_equivalent(store_, draft_, change.path, change.before, change.after)) changes.push_back(std::move(change));
}

void Overlay::visit_pending(const std::function<void(Change)>& take) const {
  const auto compare = [&](const std::string& path) {
    Change change{path, base(path), at(path)};
    if (!are_equivalent(store_, draft_, path, change.before, change.after)) take(std::move(change));
  };
  for (const auto& own : own_) compare(own.first);
  for (const auto& known : bases) {
    if (!own_.contains(known.first)) compare(known.first);
  }
}

ChangeSet Overlay::pending() const {
  ChangeSet changes;
  visit_pending([&](Change change) { changes.push_back(std::move(change)); });
  sort_by_path(changes);
  return changes;
}

bool Overlay::has_touched(const std::string& path) const {
  return std::ranges::any_of(std::array{&own_, &bases}, [&](const Entries* entries) {
    const auto below = entries->lower_bound(path + "/");
    return entries->contains(path) || (below != entries->end() && below->first.starts_with(path + "/"));
  });
}

ChangeSet Overlay::changes_since(const Overlay& earlier) const {
  std::set<std::string> paths;
  for (const Entries* own : {&own_, &earlier.own_}) {
    for (const auto& entry : *own) paths.insert(entry.first);
  }
  store_.trees.compare(earlier.tree_, tree_,
                       [&](const std::string& path, const Entry&, const Entry&) { paths.insert(path); });
  ChangeSet changes;
  for (const auto& path : paths) add_if_changed(changes, {path, earlier.at(path), at(path)});
  return changes;
}

bool Overlay::freeze_git() try {
  std::vector<std::pair<std::string, int64_t>> seen;
  for (auto& [path, entry] : own_) {
    if (!entry.is_regular() || !draft_.is_git_data(path) || is_git_object(path) ||
        path.find("/objects/") != std::string::npos)
      continue;
    if (path.ends_with("/index.lock") || path.ends_with("/HEAD.lock")) return false;
    seen.emplace_back(draft_.upper_of(path), entry.changed);
    entry = store_.add(at(path));
  }
  // Git writes the index and then the branch, so a moment must pass with neither.
  if (!seen.empty()) ::usleep(20'000);
  const auto is_as_seen = [](const auto& one) { return Entry::at(one.first).changed == one.second; };
  const auto has_git_data = [&](const auto& one) { return draft_.is_git_data(one.first) && one.second.is_regular(); };
  return std::ranges::all_of(seen, is_as_seen) &&
         std::ranges::count_if(own_, has_git_data) == std::ranges::count_if(Overlay(store_, draft_).own_, has_git_data);
} catch (const sys::Error& error) {
  if (error.code() != ENOENT) throw;
  return false;
}

bool are_equivalent(const ContentStore& store, const Scope& scope, const std::string& path, const Entry& one,
                    const Entry& other) {
  if (store.are_same(one, other)) return true;
  if (!path.ends_with("/index") || !scope.is_git_data(path)) return false;
  const auto differing = compare_indexes(store, one, other);
  return differing && differing->empty();
}

}  // namespace hutch::changes
