#include "planner/files/shared_files.h"

#include <set>

#include "plan/state_paths.h"

namespace hutch::planner {

plan::SharedFiles plan_shared_files(const Site& site, const sys::Paths& dependencies) {
  plan::SharedFiles result{
      .memo = {.file = plan::project_state_directory(site.state_directory, site.project) / "separated"}};
  const Strings lines = sys::split(site.files.read(result.memo.file, 16 * sys::mebibyte).value_or(""), '\0');
  const std::set<std::string> known(lines.begin(), lines.end());
  const auto note = [&](const Path& folder, int64_t stamp) {
    const std::string line = sys::format("{} {} {}", site.files.inspect(folder).inode, stamp, folder);
    result.memo.text += line + '\0';
    if (!known.contains(line)) result.folders.push_back(folder);
  };
  note(site.project, 0);
  for (const auto& folder : dependencies) {
    if (sys::is_one_of(folder.name(), {"__pycache__", "target"})) continue;
    int64_t installed = 0;
    for (const char* name : {".", ".pnpm", ".bun", ".modules.yaml", ".package-lock.json", ".yarn-state.yml"})
      installed = std::max(installed, site.files.inspect(folder / name).changed);
    note(folder, installed);
  }
  return result;
}

}  // namespace hutch::planner
