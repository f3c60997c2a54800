#include "planner/files/secret_search.h"

#include <dirent.h>

#include <algorithm>

#include "settings/secret_files.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

// What is in these came from a registry or a compiler, and there is a great deal of it.
bool holds_dependencies(const Site& site, const Path& parent, const std::string& name) {
  return sys::is_one_of(name, {".git", "node_modules", "site-packages", "__pycache__", ".pnpm-store"}) ||
         (name == "target" && site.files.inspect(parent / "target/CACHEDIR.TAG").error == 0);
}

std::vector<sys::DirectoryEntry> searchable_entries(const Site& site, Listings& listings, const Path& folder,
                                                    bool thorough) try {
  return thorough ? site.files.list(folder) : listings.of(folder);
} catch (const sys::Error& error) {
  sys::refuse_to_guess(folder, error.code());
  const sys::Node& node = site.files.inspect(folder);
  if (thorough && (node.error != 0 || node.owner == site.caller.uid)) throw;
  return {};
}

}  // namespace

SecretSearch find_secret_files(const Site& site, Listings& listings, const Path& top, bool thorough) {
  SecretSearch found;
  std::vector<std::pair<Path, Path>> pending{{top, {}}};
  while (!pending.empty()) {
    auto [folder, work_tree] = std::move(pending.back());
    pending.pop_back();
    const auto entries = searchable_entries(site, listings, folder, thorough);
    if (std::ranges::binary_search(entries, ".git", {}, [](const auto& entry) { return std::string_view(entry.name); }))
      found.work_trees.push_back(work_tree = folder);
    const std::string name = folder.name();
    for (const auto& entry : entries) {
      if (entry.type == DT_DIR) {
        Path below = folder / entry.name;
        if (below != site.state_directory && (thorough || !holds_dependencies(site, folder, entry.name)))
          pending.emplace_back(std::move(below), work_tree);
      } else if (const auto format = settings::secret_format_of(name, entry.name)) {
        found.files.push_back({folder / entry.name, *format, work_tree});
      }
    }
  }
  return found;
}

}  // namespace hutch::planner
