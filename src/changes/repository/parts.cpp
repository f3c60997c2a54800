#include "changes/repository/parts.h"

#include <algorithm>
#include <map>
#include <set>

namespace hutch::changes {
namespace {

// The git directory that a folder is, or is in; for a submodule, its own. Empty if `known` has none.
std::string git_directory_of(const Scope& scope, const std::string& folder, const Side& known) {
  const size_t at = ("/" + folder + "/").find("/.git/");
  const bool is_outside =
      folder.starts_with('/') && !scope.git_directory.empty() && sys::is_within(folder, scope.git_directory);
  std::string top = is_outside ? scope.git_directory : at == std::string::npos ? "" : folder.substr(0, at + 4);
  const auto is_one = [&](const std::string& place) {
    return known(place + "/objects").is_directory() && known(place + "/HEAD").exists();
  };
  if (top.empty() || !is_one(top)) return "";
  if ((folder + "/").find("/modules/", top.size()) == std::string::npos || sys::is_within(folder, top + "/refs") ||
      sys::is_within(folder, top + "/logs"))
    return top;
  for (std::string place = folder; place.size() > top.size(); place = sys::parent_path(place)) {
    if (is_one(place)) return place;
  }
  return "";  // A new submodule's is nobody else's.
}

GitPlace place_at(const ContentStore& store, const Scope& scope, const std::string& common, const Side& known) {
  const std::string pointer = common == scope.git_directory ? store.text_of(known(".git"), 8192) : "";
  const std::string own = common + "/worktrees/" + sys::base_name(sys::trim(pointer));
  return {common,
          pointer.find("/worktrees/") != std::string::npos && known(own + "/commondir").exists() ? own : common};
}

bool is_of_a_checkout(const std::string& inside) {
  const std::string top = inside.substr(0, inside.find('/'));
  return sys::is_one_of(top, {"index", "sequencer", "rebase-merge", "rebase-apply"}) || inside == "logs/HEAD" ||
         top.starts_with("sharedindex.") || std::isupper(static_cast<unsigned char>(top[0])) != 0;
}

}  // namespace

GitPart part_of(const GitPlace& place, const std::string& path) {
  using enum GitPart;
  const std::string inside = sys::relative_path(path, place.common);
  const std::string top = inside.substr(0, inside.find('/'));
  if (path.ends_with(".lock") || sys::is_one_of(sys::base_name(path), {"FETCH_HEAD", "gc.log", "gc.pid"}))
    return incidental;
  if (inside == "objects/info/alternates") return plain;
  if (top == "objects" || sys::is_within(inside, "lfs/objects")) {
    return inside.starts_with("objects/info/") || inside.find("multi-pack-index") != std::string::npos ||
                   inside.find("/tmp_") != std::string::npos
               ? incidental
               : object;
  }
  if (sys::is_one_of(top, {"refs", "packed-refs", "reftable"}) || sys::is_within(inside, "logs/refs")) return ref;
  if (sys::is_within(path, place.own) && is_of_a_checkout(sys::relative_path(path, place.own))) return checkout;
  if (place.own != place.common && sys::is_within(path, place.own))
    return sys::is_within(path, place.own + "/reftable") ? ref : plain;
  return (top == "worktrees" && inside != top) || is_of_a_checkout(inside) ? other_checkout : plain;
}

bool is_git_object(const std::string& path) {
  if (path.find("/objects/") == std::string::npos) return false;
  const Strings parts = sys::split(path, '/');
  const auto is_hex = [](std::string_view name) {
    return name.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  const auto at = [&](size_t from_end) { return from_end < parts.size() ? parts[parts.size() - 1 - from_end] : ""; };
  const bool is_named_by_hash = at(0).size() >= 38 && is_hex(at(0)) && at(1).size() == 2;
  return (at(2) == "objects" && (is_named_by_hash || (at(1) == "pack" && at(0).starts_with("pack-")))) ||
         (at(3) == "objects" && at(4) == "lfs" && is_named_by_hash);
}

std::vector<RepositoryChanges> take_repositories(const ContentStore& store, const Scope& scope, ChangeSet& changes,
                                                 const Side& known) {
  std::map<std::string, RepositoryChanges> by_directory;
  std::map<std::string, std::string> directory_of;  // By folder.
  std::set<std::string> removed;
  ChangeSet rest;
  for (; !changes.empty(); changes.pop_front()) {
    Change& change = changes.front();
    RepositoryChanges* repository = nullptr;
    if (scope.is_git_data(change.path)) {
      if (change.before.is_directory() && !change.after.is_directory()) removed.insert(change.path);
      const auto [found, is_new] = directory_of.try_emplace(sys::parent_path(change.path));
      if (is_new) found->second = git_directory_of(scope, found->first, known);
      if (!found->second.empty() && !removed.contains(found->second)) repository = &by_directory[found->second];
      if (repository != nullptr && repository->place.common.empty())
        repository->place = place_at(store, scope, found->second, known);
    }
    (repository == nullptr || part_of(repository->place, change.path) == GitPart::plain ? rest : repository->changes)
        .push_back(std::move(change));
  }
  changes = std::move(rest);
  std::vector<RepositoryChanges> found;
  for (auto& [directory, repository] : by_directory) {
    if (!repository.changes.empty()) found.push_back(std::move(repository));
  }
  return found;
}

}  // namespace hutch::changes
