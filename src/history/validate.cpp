#include "history/validate.h"

#include <algorithm>

#include "sys/glob.h"
#include "sys/path.h"

namespace hutch::history {
namespace {

// In any repository, however deep or new: git's configuration, its hooks, and pointers to them.
bool configures_git(const std::string& path, bool is_directory) {
  const Strings parts = sys::split(sys::lowercase(path), '/');
  auto at = std::ranges::find(parts, ".git");
  if (at == parts.end()) return false;
  if (++at == parts.end()) return !is_directory;
  const bool nested = *at == "modules" || *at == "worktrees";
  const auto runs_code = [](const std::string& part) {
    return sys::contains({"config", "hooks", "commondir", "config.worktree"}, part);
  };
  return nested ? std::any_of(at, parts.end(), runs_code) : runs_code(*at);
}

// The same files of a bare repository, which git obeys in a folder of any name.
bool configures_bare_repository(const Draft& draft, const std::string& path) {
  const auto has = [&](const std::string& file) {
    return sys::try_lstat(sys::join_path(draft.upper(), file)) || sys::try_lstat(sys::join_path(draft.project, file));
  };
  for (std::string at = path; at != "."; at = sys::parent_path(at)) {
    const std::string top = sys::parent_path(at);
    if (sys::is_one_of(sys::lowercase(sys::base_name(at)), {"config", "hooks", "commondir", "config.worktree"}) &&
        has(top + "/HEAD") && (has(top + "/objects") || has(top + "/commondir")))
      return true;
  }
  return false;
}

bool is_guarded(const Draft& draft, const std::string& path, bool is_directory) {
  const std::string absolute = sys::format("{}/{}", draft.project, path);
  if (sys::is_within_any_glob(absolute, draft.unguarded)) return false;
  if (sys::is_within_any_glob(absolute, draft.guards) ||
      (draft.protects_git && (configures_git(path, is_directory) || configures_bare_repository(draft, path))))
    return true;
  // A link in place of a directory would redirect the protected paths below it.
  const auto is_above = [&](const std::string& pattern) {
    for (std::string above = sys::parent_path(pattern); above != "/"; above = sys::parent_path(above)) {
      if (!above.ends_with('*') && sys::matches_glob(above, absolute)) return true;
    }
    return false;
  };
  return !is_directory && std::ranges::any_of(draft.guards, is_above);
}

}  // namespace

bool is_in_conflict(const Draft& draft, const Change& change) {
  const Identity& was = draft.identities.at(change.path);
  const Identity now = Identity::of(change.host);
  if (was.in_conflict) return true;
  const bool same_content =
      now.mode == was.mode && now.inode == was.inode && now.size == was.size && now.modified == was.modified;
  // An interrupted apply may have removed the old entry, emptied or made a directory, or replaced another name of this
  // inode.
  if (draft.applying.contains(change.path)) {
    const bool was_removed = !change.host && (change.draft_is_directory() || S_ISDIR(was.mode));
    return !same_content && !was_removed && !change.host_is_directory();
  }
  if (change.host_is_directory() && change.draft_is_directory() && !change.replaces_directory)
    return now.mode != was.mode || now.inode != was.inode;
  return !same_content || now.changed != was.changed;
}

bool is_protected(const Draft& draft, const Change& change) {
  return is_guarded(draft, change.path, !change.involves_a_file());
}

std::optional<std::string> objection_to(const Draft& draft, const Change& change, const Strings& named) {
  const mode_t mode = change.drafted ? change.drafted->st_mode : S_IFREG;
  if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) return "it is a device, socket or FIFO";
  if (S_ISREG(mode) && (mode & (S_ISUID | S_ISGID)) != 0) return "it is setuid or setgid";
  if (is_in_conflict(draft, change)) return "it changed on the host since the draft began";
  // Naming `.` or `.git` doesn't name what is protected inside them.
  const auto names_it = [&](const std::string& path) {
    return path == change.path || (sys::is_within(change.path, path) && is_guarded(draft, path, true));
  };
  const bool leads_to_named = change.draft_is_directory() && std::ranges::any_of(named, [&](const auto& path) {
                                return sys::is_within(path, change.path);
                              });
  if (is_protected(draft, change) && !leads_to_named && std::ranges::none_of(named, names_it))
    return "it is protected; review it, then name it to land it";
  return std::nullopt;
}

}  // namespace hutch::history
