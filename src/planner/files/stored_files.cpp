#include "planner/files/stored_files.h"

#include <dirent.h>

#include <algorithm>

namespace hutch::planner {

TreeWithState::TreeWithState(const sys::FileTree& host, const Layout& layout, const std::vector<plan::Import>& imports)
    : host_(host), layout_(layout) {
  for (const MountStep* step : layout.mounts_within(Path("/"))) {
    if (step->purpose == Purpose::state) foresee(step->target, step->mode);
  }
  for (const auto& import : imports) {
    for (const auto& file : import.files) foresee(file.target, S_IFREG);
  }
}

void TreeWithState::foresee(const Path& path, mode_t type) {
  if (coming_.try_emplace(path, type).second && !path.is_root()) foresee(path.parent(), S_IFDIR);
}

const sys::Node& TreeWithState::inspect(const Path& path) const {
  if (coming_.empty()) return host_.inspect(path);
  const auto coming = coming_.find(path);
  const auto store = layout_.store_of(path);
  const sys::Node& node = host_.inspect(store.value_or(path));
  // The launch puts what is coming in the place of a link that a command left.
  if (coming != coming_.end() && (node.error != 0 || store)) return S_ISDIR(coming->second) ? directory_ : file_;
  if (node.error != ENOENT || !store) return node;
  const Resolved original = host_.resolve(path);
  return !original.exists() ? node : original.is_directory() ? directory_ : file_;
}

std::vector<sys::DirectoryEntry> TreeWithState::list(const std::string& directory) const {
  const Path path(directory);
  if (coming_.empty()) return host_.list(directory);
  auto entries = host_.list(layout_.store_of(path).value_or(path));
  for (auto at = coming_.upper_bound(path); at != coming_.end() && at->first.text().starts_with(path.text()); ++at) {
    const std::string name = at->first.name();
    if (at->first.parent() == path && std::ranges::count(entries, name, &sys::DirectoryEntry::name) == 0)
      entries.push_back({name, static_cast<unsigned char>(IFTODT(at->second))});
  }
  std::ranges::sort(entries, {}, &sys::DirectoryEntry::name);
  return entries;
}

}  // namespace hutch::planner
