#include "planner/files/conversations.h"

#include "planner/files/imports.h"
#include "sys/glob.h"

namespace hutch::planner {

std::vector<plan::Conversations> plan_conversations(const Policy& policy, const Site& site, const Layout& layout) {
  std::vector<plan::Conversations> found;
  if (!policy.files.brings_conversations) return found;
  // A platform's sandbox has nothing to do with what its caller once said here.
  if (policy.files.project_mode.value == plan::ProjectMode::none || !policy.own_state.empty()) return found;
  for (const auto& spec : policy.files.conversations) {
    const auto spelled = site.locate(spec);
    if (!spelled) continue;
    std::string folder = sys::parent_path(*spelled);
    while (sys::has_glob(folder)) folder = sys::parent_path(folder);
    const auto store = layout.store_of(site.files.resolve(folder).path);
    const Resolved original = site.files.resolve(original_of(folder, policy, site));
    if (store && site.planted_link(original) == nullptr)
      found.push_back({original.path, *store, sys::relative_path(*spelled, folder)});
  }
  return found;
}

std::vector<std::pair<Path, Path>> plan_import_sources(const Policy& policy, const Site& site) {
  std::vector<std::pair<Path, Path>> sources;
  for (const auto& [inside, outside] : policy.files.import_sources) {
    const auto from = site.locate(inside);
    const auto to = site.locate(outside);
    if (from && to) sources.emplace_back(site.files.resolve(*from).path, Path(*to));
  }
  return sources;
}

}  // namespace hutch::planner
