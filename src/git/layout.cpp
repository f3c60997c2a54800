#include "git/layout.h"

#include <dirent.h>

#include <algorithm>

#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::git {
namespace {

using sys::Path;

// Where a one-line file such as `.git`, `gitdir` or `commondir` points.
std::optional<std::string> read_pointer(const sys::FileTree& files, const Path& file, std::string_view prefix = "") {
  const auto text = files.read(file, 8192);
  if (!text || !text->starts_with(prefix)) return std::nullopt;
  return sys::join_path(file.parent(), sys::trim(std::string_view(*text).substr(prefix.size())));
}

}  // namespace

std::optional<Path> find_work_tree(const sys::FileTree& files, const Path& start, const Path& home, uid_t owner) {
  for (Path at = start; !home.is_within(at) && !at.is_root(); at = at.parent()) {
    if (at != start && files.inspect(at).owner != owner) break;
    if (files.exists(at / ".git")) return at;
  }
  return std::nullopt;
}

std::optional<Repository> follow_pointer(const sys::FileTree& files, const Path& work_tree) {
  const auto named = read_pointer(files, work_tree / ".git", "gitdir:");
  if (!named) return std::nullopt;
  const Path directory = files.resolve(*named).path;
  const auto common = read_pointer(files, directory / "commondir");
  return Repository{directory, common ? files.resolve(*common).path : directory};
}

bool points_back(const sys::FileTree& files, const UserFiles& user, const Repository& repository,
                 const Path& work_tree) {
  const Path& directory = repository.directory;
  if (repository.common != directory) {
    const auto back = read_pointer(files, directory / "gitdir");
    return back && sys::base_name(*back) == ".git" && files.resolve(sys::parent_path(*back)).path == work_tree &&
           directory.parent() == repository.common / "worktrees" && files.exists(repository.common / "objects");
  }
  Config config(files, user, directory);
  config.read_repository_files();
  const auto* named = config.find("core.worktree");
  return named != nullptr && files.resolve(sys::join_path(directory, named->value)).path == work_tree;
}

void ProgramFiles::add_repository(const Path& directory, Path work_tree) {
  const Path real = files_.resolve(directory).path;
  if (std::ranges::count(seen_, real) > 0) return;
  seen_.push_back(real);
  count_visit(directory);
  for (const char* name : {"config", "hooks", "commondir", "config.worktree"}) paths.push_back(directory / name);
  for (const char* fresh : {"/modules/*/config", "/modules/*/hooks", "/worktrees/*/config.worktree"})
    fresh_patterns.push_back(sys::escape_glob(directory) + fresh);
  Config config(files_, user_, directory);
  config.read_user_files();
  config.read_repository_files();
  if (const auto* named = config.find("core.worktree"); named != nullptr && work_tree.empty()) {
    const std::string spelled = sys::join_path(directory, named->value);
    work_tree = files_.resolve(spelled).path;
    add_pointer(spelled + "/.git");
  }
  add_configured_programs(config, directory, work_tree);
  add_submodules(config, directory, work_tree);
  worktree_lists.push_back(real / "worktrees");
  for (const auto& entry : files_.list(directory / "worktrees")) add_worktree(directory / "worktrees" / entry.name);
}

void ProgramFiles::add_pointer(const std::string& dot_git) {
  if (files_.resolve(dot_git).is_file()) paths.push_back(dot_git);
}

void ProgramFiles::count_visit(const Path& directory) {
  constexpr size_t max_visits = 2000;
  if (++visits_ <= max_visits) return;
  throw sys::Error(sys::format(
      "cannot protect {}: the repository has over {} submodules and worktrees; prune some, or use -p maintenance",
      directory, max_visits));
}

void ProgramFiles::add_worktree(const Path& directory) {
  count_visit(directory);
  for (const char* name : {"commondir", "gitdir", "config.worktree"}) paths.push_back(directory / name);
  if (const auto dot_git = read_pointer(files_, directory / "gitdir")) {
    add_pointer(*dot_git);
    const auto back = follow_pointer(files_, Path(*dot_git).parent());
    if (back && back->directory == files_.resolve(directory).path)
      worktrees.emplace_back(back->directory, Path(*dot_git));
  }
  find_module_directories(directory / "modules");
}

void ProgramFiles::add_configured_programs(const Config& config, const Path& directory, const Path& work_tree) {
  const Path& start = work_tree.empty() ? directory : work_tree;
  paths.insert(paths.end(), config.included.begin(), config.included.end());
  std::string hooks = directory / "hooks";
  if (const auto* moved = config.find("core.hookspath"); moved != nullptr && !moved->value.empty()) {
    hooks = config.path_of(*moved, start);
    if (Path(hooks) != work_tree) paths.push_back(hooks);
  }
  for (const auto& hook : files_.list(hooks)) {
    if (hook.type == DT_LNK) paths.push_back(sys::join_path(hooks, hook.name));
  }
  const auto* monitor = config.find("core.fsmonitor");
  if (monitor != nullptr && monitor->value.find('/') != std::string::npos)
    paths.push_back(config.path_of(*monitor, start));
}

void ProgramFiles::add_submodules(const Config& config, const Path& directory, const Path& work_tree) {
  // The config is protected, so it names the submodules even if the command has disguised their directories.
  for (const auto& item : config.items) {
    if (!item.key.starts_with("submodule.") || !item.key.ends_with(".url") || item.key.size() <= 14) continue;
    const Path module = directory / ("modules/" + item.key.substr(10, item.key.size() - 14));
    if (files_.resolve(module).error != ENOENT) add_repository(module, {});
  }
  find_module_directories(directory / "modules");
  if (work_tree.empty()) return;
  for (const auto& item : parse_config(files_.read(work_tree / ".gitmodules", sys::mebibyte).value_or(""))) {
    const Path checkout = work_tree / item.value;
    if (!item.key.ends_with(".path") || !checkout.is_within(work_tree)) continue;
    add_pointer(checkout / ".git");
    if (files_.resolve(checkout / ".git").is_directory()) add_repository(checkout / ".git", checkout);
  }
}

void ProgramFiles::find_module_directories(const Path& parent) {
  for (const auto& entry : files_.list(parent)) {
    const Path directory = parent / entry.name;
    if (entry.type != DT_DIR) continue;
    if (files_.resolve(directory / "config").is_file()) {
      add_repository(directory, {});
    } else {
      count_visit(directory);
      find_module_directories(directory);
    }
  }
}

}  // namespace hutch::git
