#include <dirent.h>

#include <algorithm>
#include <set>

#include "policy/git_config.h"
#include "policy/planning.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/glob.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

// Where a one-line file such as `.git`, `gitdir` or `commondir` points.
std::optional<std::string> read_pointer(const std::string& file, std::string_view prefix = "") {
  const auto text = sys::try_read_file(file, 8192);
  if (!text || !text->starts_with(prefix)) return std::nullopt;
  return sys::join_path(sys::parent_path(file), sys::trim(std::string_view(*text).substr(prefix.size())));
}

struct Repository {
  std::string directory;
  std::string common;  // Differs for a linked worktree.
};

// The repository that a `.git` file names, if it points back. The command can write the pointer and
// all else in the project, so only what lies outside is evidence.
std::optional<Repository> follow_pointer(Planning& planning, const std::string& dot_git) {
  const auto real = [&](const std::optional<std::string>& path) {
    return path ? planning.resolver.resolve(*path).path : "";
  };
  const std::string directory = real(read_pointer(dot_git, "gitdir:"));
  const std::string& project = planning.plan.project;
  if (directory.empty()) return std::nullopt;
  if (planning.is_tainted(directory)) {
    return Repository{
        directory, sys::try_lstat(directory + "/commondir") ? real(read_pointer(directory + "/commondir")) : directory};
  }
  const auto back = read_pointer(directory + "/gitdir");
  if (back && sys::base_name(*back) == ".git" && real(sys::parent_path(*back)) == project) {
    const std::string common = sys::parent_path(sys::parent_path(directory));
    const bool in_place =
        sys::base_name(sys::parent_path(directory)) == "worktrees" && sys::try_lstat(common + "/objects");
    if (in_place && real(read_pointer(directory + "/commondir")) == common) return Repository{directory, common};
  }
  GitConfig config(planning.caller, directory);
  config.read(directory + "/config");
  config.read(directory + "/config.worktree");
  const auto* work_tree = config.find("core.worktree");
  if (work_tree != nullptr && real(sys::join_path(directory, work_tree->value)) == project)
    return Repository{directory, directory};
  return std::nullopt;
}

// Finds the files of a repository, its worktrees and its submodules that make git run code.
class GitProtections {
 public:
  explicit GitProtections(Planning& planning) : planning_(planning) {}

  void add_repository(const std::string& directory, std::string work_tree) {
    if (!seen_.insert(planning_.resolver.resolve(directory).path).second) return;
    count_visit(directory);
    for (const char* name : {"config", "hooks", "commondir", "config.worktree"}) protect(directory + "/" + name);
    for (const char* fresh : {"/modules/*/config", "/modules/*/hooks", "/worktrees/*/config.worktree"}) {
      planning_.plan.guards.push_back({.pattern = sys::escape_glob(directory) + fresh, .quarantine = false});
    }
    GitConfig config(planning_.caller, directory);
    config.read_user_files();
    config.read(directory + "/config");
    config.read(directory + "/config.worktree");
    if (const auto* named = config.find("core.worktree"); named != nullptr && work_tree.empty()) {
      work_tree = sys::join_path(directory, named->value);
      protect_pointer(work_tree + "/.git");
    }
    add_configured_programs(config, directory, work_tree);
    add_submodules(config, directory, work_tree);
    for (const auto& entry : sys::list_directory(directory + "/worktrees"))
      add_worktree(directory + "/worktrees/" + entry.name);
  }

  void protect_pointer(const std::string& dot_git) {
    const Resolved pointer = planning_.resolver.resolve(dot_git);
    if (S_ISREG(pointer.mode)) protect(dot_git);
  }

 private:
  void protect(const std::string& path) { planning_.git_paths.push_back({.value = path, .origin = "git protection"}); }

  void count_visit(const std::string& directory) {
    constexpr size_t max_visits = 2000;
    if (++visits_ > max_visits) {
      throw sys::Error("cannot protect " + directory + ": the repository has over " + std::to_string(max_visits) +
                       " submodules and worktrees; prune some, or use -p maintenance");
    }
  }

  void add_worktree(const std::string& directory) {
    count_visit(directory);
    for (const char* name : {"commondir", "gitdir", "config.worktree"}) protect(directory + "/" + name);
    if (const auto dot_git = read_pointer(directory + "/gitdir")) protect_pointer(*dot_git);
    find_module_directories(directory + "/modules");
  }

  void add_configured_programs(const GitConfig& config, const std::string& directory, const std::string& work_tree) {
    for (const auto& file : config.included) protect(file);
    std::string hooks = directory + "/hooks";
    if (const auto* moved = config.find("core.hookspath"); moved != nullptr && !moved->value.empty()) {
      hooks = config.path_of(*moved, work_tree.empty() ? directory : work_tree);
      if (sys::normal_path(hooks) != work_tree) protect(hooks);
    }
    for (const auto& hook : sys::list_directory(hooks)) {
      if (hook.type == DT_LNK) protect(hooks + "/" + hook.name);
    }
    const auto* monitor = config.find("core.fsmonitor");
    if (monitor != nullptr && monitor->value.find('/') != std::string::npos)
      protect(config.path_of(*monitor, work_tree.empty() ? directory : work_tree));
  }

  void add_submodules(const GitConfig& config, const std::string& directory, const std::string& work_tree) {
    // The config is protected, so it names the submodules even if the command has disguised their directories.
    for (const auto& item : config.items) {
      if (!item.key.starts_with("submodule.") || !item.key.ends_with(".url") || item.key.size() <= 14) continue;
      const std::string module = directory + "/modules/" + item.key.substr(10, item.key.size() - 14);
      if (planning_.resolver.resolve(module).error != ENOENT) add_repository(module, "");
    }
    find_module_directories(directory + "/modules");
    if (work_tree.empty()) return;
    for (const auto& item : parse_git_config(sys::try_read_file(work_tree + "/.gitmodules").value_or(""))) {
      const std::string checkout = sys::join_path(work_tree, item.value);
      if (!item.key.ends_with(".path") || !sys::is_within(sys::normal_path(checkout), planning_.plan.project)) continue;
      protect_pointer(checkout + "/.git");
      if (S_ISDIR(planning_.resolver.resolve(checkout + "/.git").mode)) add_repository(checkout + "/.git", checkout);
    }
  }

  void find_module_directories(const std::string& parent) {
    for (const auto& entry : sys::list_directory(parent)) {
      const std::string directory = parent + "/" + entry.name;
      if (entry.type != DT_DIR) continue;
      if (S_ISREG(planning_.resolver.resolve(directory + "/config").mode)) {
        add_repository(directory, "");
      } else {
        count_visit(directory);
        find_module_directories(directory);
      }
    }
  }

  Planning& planning_;
  std::set<std::string> seen_;
  size_t visits_ = 0;
};

void hint_at_enclosing_repository(Planning& planning) {
  for (std::string directory = planning.plan.project; directory != "/";) {
    directory = sys::parent_path(directory);
    const std::string dot_git = sys::join_path(directory, ".git");
    if (!planning.resolver.resolve(dot_git).exists()) continue;
    if (!planning.layout.can_write_host(dot_git)) {
      planning.plan.hints.push_back("the project is part of the repository " + planning.caller.shown(directory) +
                                    ", so git does not work inside; for git, use -C " + sys::shell_word(directory));
    }
    planning.git_directory = dot_git;
    return;
  }
}

std::optional<Repository> find_repository(Planning& planning) {
  protocol::Plan& plan = planning.plan;
  const std::string dot_git = sys::join_path(plan.project, ".git");
  const Resolved entry = planning.resolver.resolve(dot_git);
  if (S_ISDIR(entry.mode)) return Repository{dot_git, dot_git};
  if (!entry.exists()) {
    hint_at_enclosing_repository(planning);
    return std::nullopt;
  }
  auto repository = follow_pointer(planning, dot_git);
  if (!repository) {
    plan.hints.emplace_back(
        "the repository that .git names does not point back at the project, so it was not granted; if it is yours, run "
        "`git worktree repair`, or grant it with --rw");
    return std::nullopt;
  }
  if (planning.is_tainted(repository->directory)) return repository;
  if (plan.project_mode == "draft") {
    throw sys::Error("cannot draft " + plan.project + ": its git directory " + repository->directory +
                     " is outside it; draft the main checkout or a clone");
  }
  const bool hides_git = std::ranges::any_of(planning.policy.list("files.hide"),
                                             [](const Setting& hide) { return hide.value == ".git"; }) &&
                         std::ranges::none_of(planning.policy.list("files.unhide"),
                                              [](const Setting& lift) { return lift.value == ".git"; });
  if (hides_git) return std::nullopt;
  planning.layout.grant(host_step(repository->common, plan.project_mode == "ro", "path", "the project's .git file"));
  planning.tainted.push_back(repository->common);
  return repository;
}

}  // namespace

void plan_git(Planning& planning) {
  protocol::Plan& plan = planning.plan;
  if (plan.project_mode == "none") return;
  const auto repository = find_repository(planning);
  if (repository) planning.git_directory = repository->directory;
  const auto setting = planning.policy.scalar("git.protect");
  if (setting && setting->value == "false") return;

  plan.protects_git = true;
  GitProtections protections(planning);
  const std::string dot_git = sys::join_path(plan.project, ".git");
  protections.protect_pointer(dot_git);
  if (repository) {
    protections.add_repository(repository->common, plan.project);
    if (planning.layout.can_write_host(repository->directory)) {
      plan.git_directory = repository->directory;
      plan.git_common_directory = repository->common;
    }
  }
  // Repositories in other writable grants, such as the one that encloses the project.
  for (const auto& root : Strings(planning.tainted)) {
    if (root != plan.project && S_ISDIR(planning.resolver.resolve(root + "/.git").mode))
      protections.add_repository(root + "/.git", root);
  }
  if (!planning.layout.can_write_host(plan.project) && !planning.layout.is_drafted(plan.project)) return;
  // A new repository, with a .git or bare, is the user's to judge.
  for (const char* name : {".git", ".git/config", ".git/hooks", "HEAD"}) {
    const std::string path = sys::join_path(plan.project, name);
    if (!planning.resolver.resolve(path).exists() && !(repository && std::string_view(name).starts_with(".git"))) {
      plan.guards.push_back({.pattern = sys::escape_glob(path), .quarantine = false});
    }
  }
}

}  // namespace hutch::policy
