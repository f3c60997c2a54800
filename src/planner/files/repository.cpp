#include "planner/files/repository.h"

#include <algorithm>

#include "planner/files/project.h"
#include "planner/files/selection.h"
#include "settings/secrets.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

using plan::ProjectMode;

Path enclosing_work_tree(const Site& site) {
  for (Path directory = site.project; !directory.is_root();) {
    directory = directory.parent();
    if (site.files.exists(directory / ".git")) return directory;
  }
  return {};
}

// A command can have written the files that name these, so hutch only suggests the grant.
void note_references(const git::ProgramFiles& found, const Site& site, const Layout& layout, GitProtections& result,
                     Notes& notes) {
  using enum git::ProgramFiles::Reference::Kind;
  for (const auto& [kind, path] : found.references) {
    const Resolved target = site.files.resolve(path);
    if (!target.exists() || layout.reaches(target)) continue;
    const std::string fix =
        sys::format("{}, which is not inside; if you set that up, add --{} {}", site.caller.shown(Path(path)),
                    kind == remote ? "rw" : "ro", site.caller.pasted(Path(path)));
    if (kind == objects) notes.warnings.push_back("the repository borrows objects from " + fix);
    if (kind == include) notes.warnings.push_back("the repository's config includes " + fix);
    if (kind == remote) notes.hints.push_back("the repository has a remote at " + fix);
    if (kind == hooks) result.commit_notices.push_back("the repository's hooks did not run: they are in " + fix);
  }
}

bool hides_git(const Policy& policy, const Site& site) {
  Notes repeated;  // The protections will make the same.
  return PathSelection(policy.files.hide, policy.files.unhide, site, site.files, repeated)
      .covers(site.project / ".git");
}

}  // namespace

git::UserFiles git_user_files(const Site& site) {
  const config::Caller& caller = site.caller;
  git::UserFiles user{.home = caller.home,
                      .files = {std::string(caller.environment.get("GIT_CONFIG_SYSTEM").value_or("/etc/gitconfig"))}};
  if (const auto only = caller.environment.get("GIT_CONFIG_GLOBAL")) {
    user.files.push_back(sys::join_path(caller.directory, *only));
  } else {
    user.files.insert(user.files.end(), {caller.config_home / "git/config", caller.home / ".gitconfig"});
  }
  user.parse = [&site](const std::string& file, const std::string& text) {
    if (text.empty() || site.is_untouched(site.files.resolve(file))) return git::parse_config(text);
    return git::items_of(site.readings->recall(ipc::ParseGitConfig{text}).settings);
  };
  user.parsed = &site.readings->git_configs;
  return user;
}

Checkout find_checkout(const Policy& policy, const Site& site, const std::string& name, Notes& notes) {
  const ProjectMode mode = policy.files.project_mode.value;
  if (mode == ProjectMode::none) return {};
  const Path dot_git = site.project / ".git";
  const Resolved entry = site.files.resolve(dot_git);
  if (entry.is_directory()) return {.repository = git::Repository{dot_git, dot_git}};
  if (!entry.exists()) return {.enclosing = enclosing_work_tree(site)};

  const auto repository = git::follow_pointer(site.files, site.project);
  // A grant that reaches it would bypass a draft, so there it gets an overlay all the same.
  const bool needs_overlay = repository && mode == ProjectMode::draft && !repository->common.is_within(site.project);
  if (repository && site.is_writable_now(repository->directory) && !needs_overlay) return {.repository = repository};
  // The command can write the pointer and all else in the project, so only what lies outside is evidence.
  if (!repository || !git::points_back(site.files, git_user_files(site), *repository, site.project)) {
    notes.hints.emplace_back(
        "the repository that .git names does not point back at the project, so it was not granted; if it is yours, run "
        "`git worktree repair`, or grant it with --rw");
    return {};
  }
  if (hides_git(policy, site)) return {};
  const Origin origin = Origin::hutch("the project's .git file");
  return {.repository = repository,
          .steps = {mode == ProjectMode::draft
                        ? draft_step(site, repository->common, name, "git-", origin)
                        : host_step(repository->common, mode == ProjectMode::ro, Purpose::path, origin)}};
}

GitProtections plan_git_protections(const Policy& policy, const Site& site, const Checkout& checkout,
                                    const Layout& layout, Notes& notes) {
  if (!checkout.enclosing.empty() && !layout.can_write_host(checkout.enclosing / ".git")) {
    notes.hints.push_back(
        sys::format("the project is part of the repository {}, so git does not work inside; for git, use {}-C {}",
                    site.caller.shown(checkout.enclosing), site.home.is_within(checkout.enclosing) ? "" : "--repo, or ",
                    sys::shell_word(checkout.enclosing)));
  }
  if (!policy.files.protects_git) return {};
  const git::UserFiles user = git_user_files(site);
  git::ProgramFiles found(site.files, user);
  const bool has_project = policy.files.project_mode.value != ProjectMode::none;
  if (has_project) found.add_pointer(site.project / ".git");
  if (checkout.repository) found.add_repository(checkout.repository->common, site.project);
  // Repositories in other writable grants, such as the one that encloses the project.
  for (const auto& root : site.writable) {
    if ((root != site.project || !has_project) && site.files.resolve(root / ".git").is_directory())
      found.add_repository(root / ".git", root);
  }
  GitProtections result{.paths = found.pointers,
                        .programs = found.programs,
                        .configs = found.configs,
                        .repositories = found.repositories,
                        .hooked_work_trees = found.hooked_work_trees,
                        .has_remotes = found.has_remotes};
  result.paths.insert(result.paths.end(), found.configs.begin(), found.configs.end());
  note_references(found, site, layout, result, notes);
  const auto can_remove = [&](const Path& directory) {
    return layout.can_write_host(directory) && layout.cover(directory).target != directory;
  };
  for (const auto& directory : found.submodule_checkouts) {
    if (can_remove(directory) && site.files.resolve(directory / ".git").is_file())
      result.removable.push_back({directory});
  }
  std::ranges::copy_if(found.worktree_lists, std::back_inserter(result.worktree_lists),
                       [&](const Path& list) { return layout.can_write_host(list); });
  for (const auto& [directory, pointer] : found.worktrees) {
    if (can_remove(pointer.parent()))
      result.removable.insert(result.removable.end(), {{pointer.parent()}, {directory, pointer}});
    if (layout.shows_host(pointer) || !layout.shows_host(directory) || !site.files.resolve(pointer).links.empty())
      continue;

    result.stand_ins.push_back(generated_step(pointer, sys::format("gitdir: {}\n", directory),
                                              Origin::hutch("a worktree that is out of view")));
  }
  for (const auto& [directory, items] : found.outer_settings) {
    for (const auto& item : items) {
      result.outer_settings[directory][item.key].push_back(
          settings::harmless_git_value(item.key, item.value).value_or(""));
    }
  }
  return result;
}

}  // namespace hutch::planner
