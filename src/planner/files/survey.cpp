#include "planner/files/survey.h"

#include <dirent.h>

#include <algorithm>

#include "git/layout.h"
#include "hazards/table.h"
#include "settings/secret_files.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

bool holds_dependencies(const Site& site, const Path& parent, const std::string& name) {
  return hazards::holds_dependencies(name) ||
         (name == "target" && site.files.inspect(parent / "target/CACHEDIR.TAG").error == 0);
}

// Within one tick of the file system's clock, a folder can change again and keep its time.
plan::Survey::Folder state_of(const Site& site, const Path& folder, const Path& top) {
  constexpr int64_t second = 1'000'000'000;
  const sys::Node& node = site.files.inspect(folder);
  const int64_t tick = node.changed % second == 0 ? 2 * second : second / 100;
  return {sys::relative_path(folder, top), node.inode, node.changed < site.facts.now - tick ? node.changed : 0};
}

void note_hazard(Findings& found, const Path& top, const Path& path, bool is_link) {
  const std::string relative = sys::relative_path(path, top);
  if (hazards::hazard_above(relative, is_link) == relative) found.hazards.push_back(path);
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

Findings survey(const Site& site, Listings& listings, const Path& top, bool thorough) {
  Findings found;
  std::vector<std::pair<Path, Path>> pending{{top, {}}};
  while (!pending.empty()) {
    auto [folder, work_tree] = std::move(pending.back());
    pending.pop_back();
    found.survey.folders.push_back(state_of(site, folder, top));
    const auto entries = searchable_entries(site, listings, folder, thorough);
    const bool is_work_tree = sys::has_entry(entries, ".git");
    if (is_work_tree) found.work_trees.push_back(work_tree = folder);
    if (is_work_tree) found.survey.repositories.push_back(folder / ".git");
    if (git::is_bare_repository(entries)) found.survey.repositories.push_back(folder);
    const std::string name = folder.name();
    for (const auto& entry : entries) {
      const Path below = folder / entry.name;
      if (hazards::names_hazard(name, entry.name, entry.type == DT_LNK))
        note_hazard(found, top, below, entry.type == DT_LNK);
      if (entry.type != DT_DIR) {
        if (const auto format = settings::secret_format_of(name, entry.name))
          found.secret_files.push_back({below, *format, work_tree});
      } else if (!thorough && holds_dependencies(site, folder, entry.name)) {
        found.dependencies.push_back(below);
      } else if (below != site.state_directory && (thorough || entry.name != ".git")) {
        pending.emplace_back(below, work_tree);
      }
    }
  }
  return found;
}

}  // namespace hutch::planner
