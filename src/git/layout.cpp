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

sys::Path git_directory_of(const sys::FileTree& files, const sys::Path& work_tree) {
  const auto named = S_ISREG(files.inspect(work_tree / ".git").mode) ? follow_pointer(files, work_tree) : std::nullopt;
  return named ? named->directory : work_tree / ".git";
}

bool is_bare_repository(const std::vector<sys::DirectoryEntry>& entries) {
  const auto has = [&](const char* name) { return sys::has_entry(entries, name); };
  return has("HEAD") && (has("commondir") || (has("objects") && has("refs")));
}

Path common_directory_of(const sys::FileTree& files, const Path& directory) {
  const auto common = read_pointer(files, directory / "commondir");
  return common ? files.resolve(*common).path : directory;
}

std::optional<Repository> follow_pointer(const sys::FileTree& files, const Path& work_tree) {
  const auto named = read_pointer(files, work_tree / ".git", "gitdir:");
  if (!named) return std::nullopt;
  const Path directory = files.resolve(*named).path;
  return Repository{directory, common_directory_of(files, directory)};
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
  if (std::ranges::count(repositories, real) > 0) return;
  repositories.push_back(real);
  count_visit(directory);
  configs.insert(configs.end(), {directory / "config", directory / "config.worktree"});
  programs.push_back(directory / "hooks");
  pointers.push_back(directory / "commondir");
  Config config(files_, user_, directory);
  config.read_user_files();
  config.read_repository_files();
  if (const auto* named = config.find("core.worktree"); named != nullptr && work_tree.empty()) {
    const std::string spelled = sys::join_path(directory, named->value);
    work_tree = files_.resolve(spelled).path;
    add_pointer(spelled + "/.git");
  }
  add_configured_programs(config, directory, work_tree);
  add_references(config, directory, work_tree);
  for (const auto& item : config.items) {
    has_remotes |= item.key.starts_with("remote.");
    if (sys::is_one_of(KeyParts(item.key).section, {"remote", "branch", "submodule"}) &&
        item.file != (directory / "config").text())
      outer_settings[real].push_back(item);
  }
  add_submodules(config, directory, work_tree);
  worktree_lists.push_back(real / "worktrees");
  for (const auto& entry : files_.list(directory / "worktrees")) add_worktree(directory / "worktrees" / entry.name);
}

void ProgramFiles::add_pointer(const std::string& dot_git) {
  if (files_.resolve(dot_git).is_file()) pointers.push_back(dot_git);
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
  pointers.insert(pointers.end(), {directory / "commondir", directory / "gitdir"});
  configs.push_back(directory / "config.worktree");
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
  for (const auto& include : config.includes) programs.push_back(include.value);
  // The command can switch to a branch, or add a remote, for which a condition holds.
  const auto may_count = [&](const Config::Item& item, std::string_view key) {
    return item.key == key && !item.value.empty() && (!item.conditions.empty() || &item == config.find(key));
  };
  Strings folders;
  const auto* moved = config.find("core.hookspath");
  if (moved == nullptr || moved->value.empty()) folders.push_back(directory / "hooks");
  for (const auto& item : config.items) {
    if (may_count(item, "core.fsmonitor") && item.value.find('/') != std::string::npos)
      programs.push_back(config.path_of(item, start));
    if (may_count(item, "core.hookspath") && Path(folders.emplace_back(config.path_of(item, start))) != work_tree)
      programs.push_back(folders.back());
  }
  bool has_hooks = false;
  for (const auto& folder : folders) {
    for (const auto& hook : files_.list(folder)) {
      if (hook.type == DT_LNK) programs.push_back(sys::join_path(folder, hook.name));
      has_hooks |= !hook.name.ends_with(".sample");
    }
  }
  for (const auto& item : config.items) {
    if (!item.key.starts_with("hook.") || !item.key.ends_with(".command")) continue;
    has_hooks = true;
    add_programs_in(config, item.value, start);
  }
  if (has_hooks && !work_tree.empty()) hooked_work_trees.push_back(work_tree);
}

// A line for the shell, such as `sh scripts/check "$1"`. Folders are what it works on.
void ProgramFiles::add_programs_in(const Config& config, std::string line, const Path& start) {
  std::ranges::replace_if(
      line, [](char c) { return std::string_view("\t\"';&|()").find(c) != std::string_view::npos; }, ' ');
  const Strings words = sys::split(line, ' ');
  for (const auto& word : words) {
    const std::string path = config.path_of({.value = word}, start);
    const bool is_program = &word == words.data() && word.find('/') != std::string::npos;
    if (is_program || files_.resolve(path).is_file()) programs.push_back(path);
  }
}

void ProgramFiles::add_references(const Config& config, const Path& directory, const Path& work_tree) {
  using enum Reference::Kind;
  const Path& start = work_tree.empty() ? directory : work_tree;
  for (const auto& line : sys::split(files_.read(directory / "objects/info/alternates", 65536).value_or(""), '\n')) {
    if (!line.starts_with('#')) references.push_back({objects, sys::join_path(directory / "objects", line)});
  }
  for (const auto& item : config.items) {
    if (!Path(item.file).is_within(directory)) continue;
    const KeyParts key(item.key);
    const std::string_view url = std::string_view(item.value).substr(item.value.starts_with("file://") ? 7 : 0);
    if (item.key == "core.hookspath") references.push_back({hooks, config.path_of(item, start)});
    if (sys::is_one_of(key.section, {"remote", "submodule"}) && key.name.ends_with("url") &&
        url.find(':') == std::string_view::npos)
      references.push_back({remote, config.path_of({.value = std::string(url)}, start)});
  }
  for (const auto& item : config.includes) {
    if (Path(item.file).is_within(directory)) references.push_back({include, item.value});
  }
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
  for (const auto& item :
       user_.parse(work_tree / ".gitmodules", files_.read(work_tree / ".gitmodules", sys::mebibyte).value_or(""))) {
    const Path checkout = work_tree / item.value;
    if (!item.key.ends_with(".path") || !checkout.is_within(work_tree)) continue;
    submodule_checkouts.push_back(checkout);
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
