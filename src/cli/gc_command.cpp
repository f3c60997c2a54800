#include <dirent.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/output.h"
#include "engine/id_maps.h"
#include "engine/store.h"
#include "policy/containers.h"
#include "protocol/state_paths.h"
#include "supervisor/registry.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"

namespace hutch::cli {
namespace {

struct ProjectState {
  std::string project;
  std::string directory;
};

void find_projects(const std::string& root, const std::string& prefix, std::vector<ProjectState>& found) {
  for (const auto& entry : sys::list_directory(root + "/" + prefix)) {
    const std::string name = prefix + entry.name;
    if (name.ends_with('%')) {
      find_projects(root, name + "/", found);
    } else {
      found.push_back({.project = protocol::decode_from_path(name), .directory = root + "/" + name});
    }
  }
}

void collect_caches(const ProjectState& state, bool remove, bool in_use) {
  const std::string directory = state.directory + "/state";
  if (!sys::try_lstat(directory)) return;
  const std::string what =
      "the caches and agent state of " + state.project + " (" + size_text(sys::disk_usage(directory)) + ")";
  if (remove && !in_use) sys::remove_tree(directory);
  print_line(!remove  ? "kept " + what + "; --caches removes them"
             : in_use ? "kept " + what + ": a sandbox is using them"
                      : "removed " + what);
}

void collect_images(const ProjectState& state, bool remove, const policy::Caller& caller) try {
  const std::string store = state.directory + "/images/store";
  if (!sys::try_lstat(store)) return;
  const sys::Fd lock = remove ? engine::lock_store(sys::parent_path(store)) : sys::Fd();
  engine::run_fully_mapped(policy::find_subordinate_ids(caller), [&] {
    const std::string what = "the image store of " + state.project + " (" + size_text(sys::disk_usage(store)) + ")";
    if (remove) sys::remove_tree(store);
    print_line(remove ? "removed " + what : "kept " + what + "; --images removes it");
  });
} catch (const sys::Error& error) {
  sys::tell("kept the image store of " + state.project + ": " + error.what());
}

}  // namespace

int gc_command(const Arguments& arguments) {
  const auto caller = policy::Caller::current();
  const supervisor::Registry registry(caller.runtime_directory, false);
  const auto swept = registry.sweep(SIZE_MAX);
  for (const auto& name : swept.removed) print_line("removed what the crashed run " + name + " left");
  for (const auto& warning : swept.warnings) sys::tell(warning);
  for (const auto& path : swept.unreadable)
    sys::tell("cannot read the record " + path + ", so it was left; remove it if no newer hutch wrote it");
  for (const auto& name : registry.remove_old_logs()) print_line("removed the log of " + name);

  std::vector<ProjectState> projects;
  find_projects(caller.state_directory + "/v1/projects", "", projects);
  const auto only = arguments.get("project");
  const auto live = registry.live();
  for (const auto& state : projects) {
    if (only &&
        state.project !=
            sys::real_path(only->value).value_or(sys::normal_path(sys::join_path(caller.directory, only->value))))
      continue;
    collect_images(state, arguments.has("images"), caller);
    collect_caches(state, arguments.has("caches"),
                   std::ranges::count(live, state.project, &supervisor::Record::project) > 0);
  }
  return 0;
}

}  // namespace hutch::cli
