#include "planner/files/repository.h"

#include <algorithm>

#include "planner/files/selection.h"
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

bool hides_git(const Policy& policy, const Site& site) {
  Notes repeated;  // The protections will make the same.
  return Selection(policy.files.hide, policy.files.unhide, site, site.files, repeated).covers(site.project / ".git");
}

}  // namespace

git::UserFiles git_user_files(const config::Caller& caller) {
  git::UserFiles user{.home = caller.home,
                      .files = {std::string(caller.environment.get("GIT_CONFIG_SYSTEM").value_or("/etc/gitconfig"))}};
  if (const auto only = caller.environment.get("GIT_CONFIG_GLOBAL")) {
    user.files.push_back(sys::join_path(caller.directory, *only));
  } else {
    user.files.insert(user.files.end(), {caller.config_home / "git/config", caller.home / ".gitconfig"});
  }
  return user;
}

Checkout find_checkout(const Policy& policy, const Site& site, Notes& notes) {
  const ProjectMode mode = policy.files.project_mode.value;
  if (mode == ProjectMode::none) return {};
  const Path dot_git = site.project / ".git";
  const Resolved entry = site.files.resolve(dot_git);
  if (entry.is_directory()) return {.repository = git::Repository{dot_git, dot_git}};
  if (!entry.exists()) return {.enclosing = enclosing_work_tree(site)};

  const auto repository = git::follow_pointer(site.files, site.project);
  if (repository && site.is_writable_now(repository->directory)) return {.repository = repository};
  // The command can write the pointer and all else in the project, so only what lies outside is evidence.
  if (!repository || !git::points_back(site.files, git_user_files(site.caller), *repository, site.project)) {
    notes.hints.emplace_back(
        "the repository that .git names does not point back at the project, so it was not granted; if it is yours, run "
        "`git worktree repair`, or grant it with --rw");
    return {};
  }
  if (mode == ProjectMode::draft) {
    throw sys::Error(
        sys::format("cannot draft {}: its git directory {} is outside it; draft the main checkout or a clone",
                    site.project, repository->directory));
  }
  if (hides_git(policy, site)) return {};
  return {.repository = repository,
          .steps = {host_step(repository->common, mode == ProjectMode::ro, Purpose::path,
                              Origin::hutch("the project's .git file"))}};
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
  const git::UserFiles user = git_user_files(site.caller);
  git::ProgramFiles found(site.files, user);
  const bool has_project = policy.files.project_mode.value != ProjectMode::none;
  if (has_project) found.add_pointer(site.project / ".git");
  if (checkout.repository) found.add_repository(checkout.repository->common, site.project);
  // Repositories in other writable grants, such as the one that encloses the project.
  for (const auto& root : site.writable) {
    if ((root != site.project || !has_project) && site.files.resolve(root / ".git").is_directory())
      found.add_repository(root / ".git", root);
  }
  GitProtections result{.paths = std::move(found.paths)};
  std::ranges::copy_if(found.worktree_lists, std::back_inserter(result.worktree_lists),
                       [&](const Path& list) { return layout.can_write_host(list); });
  for (const auto& [directory, pointer] : found.worktrees) {
    if (layout.shows_host(pointer) || !layout.shows_host(directory) || !site.files.resolve(pointer).links.empty())
      continue;

    result.stand_ins.push_back(generated_step(pointer, sys::format("gitdir: {}\n", directory),
                                              Origin::hutch("a worktree that is out of view")));
  }
  for (auto& pattern : found.fresh_patterns)
    result.guards.push_back({.pattern = std::move(pattern), .quarantine = false});
  if (!layout.can_write_host(site.project) && !layout.is_drafted(site.project)) return result;
  // A new repository, with a .git or bare, is the user's to judge.
  for (const auto& name :
       checkout.repository ? Strings{"HEAD"} : Strings{".git", ".git/config", ".git/hooks", "HEAD"}) {
    if (!site.files.exists(site.project / name))
      result.guards.push_back({.pattern = sys::escape_glob(site.project / name), .quarantine = false});
  }
  return result;
}

std::optional<plan::GitConfig> plan_git_config(const Policy& policy, const Site& site, const Checkout& checkout,
                                               const Layout& granted, const Restrictions& restrictions) {
  // In a container that mounts the project, the link would lead nowhere.
  if (!checkout.repository || !policy.files.protects_git || policy.process.containers) return std::nullopt;
  const Resolved original = site.files.resolve(checkout.repository->common / "config");
  const Path copy("/run/hutch/git/config");
  const auto holds_it = [&](const Restrictions::Target& target) {
    return original.path.is_within(target.path) || copy.is_within(target.path);
  };
  const auto is_the_rule = [&](const Restrictions::Target& target) {
    return target.path == original.path && target.origin.kind == Origin::Kind::hutch;
  };
  if (!original.is_file() || !original.links.empty() || !granted.can_write_host(original.path) ||
      granted.cover(original.path).target == original.path || granted.cover(copy).kind != MountStep::Kind::tmpfs ||
      std::ranges::any_of(restrictions.hidden, holds_it) ||
      std::ranges::count_if(restrictions.read_only, holds_it) != 1 ||
      std::ranges::none_of(restrictions.read_only, is_the_rule)) {
    return std::nullopt;
  }
  auto text = site.files.read(original.path, plan::GitConfig::max_bytes / 2);
  if (!text || text->find('\0') != std::string::npos) return std::nullopt;
  git::UserFiles user = git_user_files(site.caller);
  return plan::GitConfig{.original = original.path,
                         .copy = copy,
                         .text = std::move(*text),
                         .home = user.home,
                         .user_files = std::move(user.files)};
}

Steps with_config_copy(Steps steps, const plan::GitConfig& config) {
  const Origin origin = Origin::hutch("git protection");
  for (auto& step : steps) {
    if (step.target == config.original) {
      step = {.kind = MountStep::Kind::link_cover,
              .target = config.original,
              .content = config.copy,
              .purpose = Purpose::copy,
              .origin = origin};
    }
  }
  steps.push_back({.kind = MountStep::Kind::tmpfs,
                   .target = config.copy.parent(),
                   .size = 4 * plan::GitConfig::max_bytes,
                   .purpose = Purpose::temporary,
                   .origin = origin});
  steps.push_back(generated_step(config.copy, config.text, origin));
  std::ranges::sort(steps, {}, &MountStep::target);
  return steps;
}

}  // namespace hutch::planner
