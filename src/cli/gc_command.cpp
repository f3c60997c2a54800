

#include <algorithm>

#include "cli/commands.h"
#include "cli/engine_output.h"
#include "cli/output.h"
#include "config/profile.h"
#include "images/id_maps.h"
#include "images/store.h"
#include "images/store_copies.h"
#include "ipc/engine.h"
#include "plan/stack_paths.h"
#include "supervisor/image_import.h"
#include "supervisor/registry/endings.h"
#include "supervisor/registry/footprints.h"
#include "supervisor/registry/registry.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/walk.h"

namespace hutch::cli {
namespace {

struct ProjectState {
  std::string project;
  std::string directory;
};

void forget(const config::Setting& setting, const config::Caller& caller, const std::vector<supervisor::Record>& live) {
  const sys::Path path = sys::HostFiles().resolve(sys::join_path(caller.directory, setting.value)).path;
  if (std::ranges::count(supervisor::writable_before(caller.state_directory), path) == 0) {
    throw sys::Error(
        sys::format("no run is on record as able to write {}; name the directory as hutch's message did", path));
  }
  if (std::ranges::count(live, path.text(), &supervisor::Record::project) > 0)
    throw sys::Error(sys::format("a sandbox can still write {}; stop it first", path));
  supervisor::forget_writable(caller.state_directory, path);
  print_line(sys::format("links and programs in {} are trusted again", path));
}

// Where a tool can fetch or build all again: the home's cache folder, and the state of the toolchains' add-ons.
sys::Paths cache_places(const config::Caller& caller) {
  const sys::Path home = sys::HostFiles().resolve(caller.home).path;
  sys::Paths places{home / ".cache"};
  const Strings agents = config::built_in_agents();
  for (const auto& [name, text] : config::built_in_profiles()) {
    if (sys::contains(agents, std::string(name))) continue;
    for (const auto& setting : config::parse_profile({.name = std::string(name), .text = std::string(text)}).settings) {
      if (setting.key == config::Key::state && setting.value.starts_with("~/"))
        places.push_back(home / setting.value.substr(2));
    }
  }
  return places;
}

// With the records of what was imported into them, so that the next run brings that in again.
sys::Paths caches_in(const sys::Path& directory, const sys::Paths& places) {
  sys::Paths found;
  for (const auto& base : sys::try_list_directory(directory)) {
    for (const auto& folder : {directory / base.name, directory / base.name / "@imports"}) {
      for (const auto& inside : plan::encoded_names_in(folder)) {
        if (std::ranges::any_of(places, [&](const sys::Path& place) { return sys::is_within(inside, place); }))
          found.push_back(folder / plan::encode_as_path(inside));
      }
    }
  }
  return found;
}

// An MCP server keeps its whole home, so its caches are folders in that.
sys::Paths caches_of_servers(const sys::Path& directory, const sys::Paths& places) {
  sys::Paths found;
  for (const auto& base : sys::try_list_directory(directory)) {
    const sys::Path servers = directory / base.name / "@mcp";
    for (const auto& server : plan::encoded_names_in(servers)) {
      const sys::Path own = servers / plan::encode_as_path(server) / "state";
      std::ranges::move(caches_in(own, places), std::back_inserter(found));
      for (const auto& own_base : sys::try_list_directory(own)) {
        const sys::Path home = own / own_base.name / plan::encode_as_path(places.at(0).parent().text());
        found.insert(found.end(), {home / ".cache", home / ".npm"});
      }
    }
  }
  std::erase_if(found, [](const sys::Path& path) { return !sys::try_lstat(path); });
  return found;
}

void collect_state(const ProjectState& state, const sys::Paths& places, const Arguments& arguments, bool in_use) {
  const sys::Path directory(state.directory + "/state");
  if (!sys::try_lstat(directory)) return;
  const auto collect = [&](std::string_view kind, uint64_t size, std::string_view option, const sys::Paths& paths) {
    const std::string what = sys::format("the {} of {} ({})", kind, state.project, sys::size_text(size));
    const bool remove = arguments.has(std::string(option)) || arguments.has("state");
    for (const auto& path : remove && !in_use ? paths : sys::Paths()) sys::remove_tree(path);
    print_line(!remove  ? sys::format("kept {}; --{} removes them", what, option)
               : in_use ? sys::format("kept {}: a sandbox is using them", what)
                        : "removed " + what);
  };
  sys::Paths caches = caches_in(directory, places);
  std::ranges::move(caches_of_servers(directory, places), std::back_inserter(caches));
  const uint64_t whole = sys::disk_usage(directory);
  uint64_t cached = 0;
  for (const auto& path : caches) cached += sys::disk_usage(path);
  if (!caches.empty()) collect("caches", cached, "caches", caches);
  collect("sessions and other state", whole - std::min(cached, whole), "state", {directory});
}

void collect_checkpoints(const ProjectState& state, bool remove) {
  if (remove) sys::remove_tree(state.directory + "/launches");
  if (!sys::try_lstat(state.directory + "/checkpoints")) return;
  for (const auto& note : EngineOutput().ask<ipc::Outcome>(ipc::CollectCheckpoints{state.project, remove}).notes)
    print_line(note);
}

void collect_images(const ProjectState& state, bool remove, const config::Caller& caller) try {
  const sys::Path directory = plan::containers_directory(sys::Path(state.directory));
  const sys::Path store = plan::store_in(directory);
  if (!sys::try_lstat(store)) return;
  const images::SharedLayers shared(directory);
  const sys::Fd lock = remove ? images::lock_store(shared) : sys::Fd();
  images::with_all_ids(supervisor::usable_subordinate_ids(caller), "finish the work", [&] {
    uint64_t size = sys::disk_usage(store);
    for (const auto& name : images::shared_layers_of(store)) size += sys::disk_usage(shared.layers / name);
    const std::string what = sys::format("the image store of {} ({})", state.project, sys::size_text(size));
    if (remove) sys::remove_tree(store);
    print_line(remove ? "removed " + what : sys::format("kept {}; --images removes it", what));
  });
} catch (const sys::Error& error) {
  sys::tell(sys::format("kept the image store of {}: {}", state.project, error.what()));
}

// A draft's volumes are work, so only its discard removes them.
void collect_stacks(const ProjectState& state, const config::Caller& caller) try {
  const sys::Path directory = plan::containers_directory(sys::Path(state.directory));
  if (!sys::try_lstat(directory)) return;
  const images::SharedLayers shared(directory);
  images::with_all_ids(supervisor::usable_subordinate_ids(caller), "finish the work", [&] {
    shared.collect(caller.state_directory);
    for (const auto& draft : shared.drafts()) {
      const uint64_t size = sys::disk_usage(plan::stack_directory(caller.state_directory, draft));
      print_line(sys::format("kept the root and the containers of the draft {} ({}); `hutch discard {}` removes them",
                             draft, sys::size_text(size), sys::shell_word(draft)));
    }
    if (shared.drafts().empty() && sys::list_directory(shared.roots).empty()) return;
    print_line(sys::format("kept the layers that {} and its drafts share ({})", state.project,
                           sys::size_text(sys::disk_usage(shared.layers) + sys::disk_usage(shared.roots))));
  });
} catch (const sys::Error& error) {
  sys::tell(sys::format("kept the shared layers of {}: {}", state.project, error.what()));
}

}  // namespace

int gc_command(const Arguments& arguments) {
  const auto caller = config::Caller::current();
  const supervisor::Registry registry(caller.runtime_directory, false);
  for (const auto& setting : arguments.all("forget")) forget(setting, caller, registry.live());
  if (arguments.has("forget")) return 0;
  for (const auto& path : supervisor::writable_before(caller.state_directory)) {
    // Its parent must be there, or it may only be on a disk that is not mounted.
    if (!sys::try_lstat(path) && errno == ENOENT && !sys::try_list_directory(path.parent()).empty())
      supervisor::forget_writable(caller.state_directory, path);
  }
  const auto swept = registry.sweep(SIZE_MAX);
  for (const auto& name : swept.removed) print_line(sys::format("removed what the crashed run {} left", name));
  for (const auto& warning : swept.warnings) sys::tell(warning);
  for (const auto& path : swept.unreadable)
    sys::tell(sys::format("cannot read the record {}, so it was left; remove it if no newer hutch wrote it", path));
  Strings unread;
  for (const auto& ending : supervisor::list_endings(registry)) {
    print_line(sys::format("kept the log of {0} until you have read it: hutch logs {0}", sys::shell_word(ending.name)));
    unread.push_back(ending.name);
  }
  for (const auto& name : registry.remove_old_logs(unread)) print_line("removed the log of " + name);

  std::vector<ProjectState> projects;
  for (const auto& project : plan::encoded_names_in(caller.state_directory / "v1/projects"))
    projects.push_back({project, plan::project_state_directory(caller.state_directory, sys::Path(project))});
  const auto only = arguments.get("project");
  const auto live = registry.live();
  const sys::Paths places = cache_places(caller);
  std::erase_if(projects, [&](const ProjectState& state) {
    return only &&
           state.project !=
               sys::real_path(only->value).value_or(sys::normal_path(sys::join_path(caller.directory, only->value)));
  });
  for (const auto& state : projects) {
    collect_images(state, arguments.has("images"), caller);
    collect_checkpoints(state, arguments.has("checkpoints"));
    collect_state(state, places, arguments, std::ranges::count(live, state.project, &supervisor::Record::project) > 0);
  }
  const auto project =
      only ? std::optional(sys::HostFiles().resolve(sys::join_path(caller.directory, only->value)).path) : std::nullopt;
  collect_stored_images(arguments.has("images"), project, caller);
  for (const auto& state : projects) collect_stacks(state, caller);
  return 0;
}

}  // namespace hutch::cli
