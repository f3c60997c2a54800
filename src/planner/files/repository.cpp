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

// The user's own global excludes, so that `git add -A` adds the same files inside.
std::string user_excludes(const Site& site, const git::Config& config, const sys::Paths& hidden) {
  const auto* named = config.find("core.excludesfile");
  // A command must not get to choose which host file is copied in.
  if (named != nullptr && site.is_writable_now(site.files.resolve(named->file).path)) return "";
  const Resolved file = site.files.resolve(named != nullptr ? config.path_of(*named, site.caller.home)
                                                            : (site.caller.config_home / "git/ignore").text());
  const bool is_hidden = std::ranges::any_of(hidden, [&](const Path& path) { return file.path.is_within(path); });
  if (!file.exists() || is_hidden || site.planted_link(file) != nullptr) return "";
  return site.files.read(file.path, sys::mebibyte).value_or("") + "\n";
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

Steps plan_git_identity(const Site& site, const Checkout& checkout, const Layout& layout, const Path& home,
                        const sys::Paths& unwanted) {
  if (layout.shows_host(home / ".gitconfig")) return {};
  const git::UserFiles user = git_user_files(site.caller);
  git::Config config(site.files, user,
                     checkout.repository ? checkout.repository->directory
                                         : (checkout.enclosing.empty() ? site.project : checkout.enclosing) / ".git");
  config.read_user_files();
  std::string text;
  for (const auto& [section, name] : {std::pair{"user", "name"}, {"user", "email"}, {"init", "defaultbranch"}}) {
    if (const auto* item = config.find(sys::format("{}.{}", section, name)))
      text += git::config_text(section, name, item->value);
  }
  // git add stops at an unreadable file unless it is ignored.
  std::string excludes = user_excludes(site, config, unwanted);
  for (const auto& path : unwanted) {
    if (path.is_within(site.project) && path.text().find('\n') == std::string::npos)
      excludes += sys::format("/{}\n", sys::escape_glob(sys::relative_path(path, site.project)));
  }
  const Origin origin = Origin::hutch("git identity");
  Steps steps;
  if (!excludes.empty()) {
    steps.push_back(generated_step(home / ".gitignore-hutch", std::move(excludes), origin));
    text += git::config_text("core", "excludesFile", steps.back().target);
  }
  if (!text.empty()) steps.push_back(generated_step(home / ".gitconfig", std::move(text), origin));
  return steps;
}

}  // namespace hutch::planner
