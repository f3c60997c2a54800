#include "history/drafts/differences.h"

#include <algorithm>

#include "history/drafts/validate.h"

namespace hutch::history {
namespace {

// Nothing if the checkpoint shows the project's own there.
std::optional<Version> version_in_layer(Store& store, const ObjectId& tree, const std::string& path) {
  const std::vector<Entry> trail = store.trees.trail(tree, path);
  if (trail.back().mode != 0) return S_ISCHR(trail.back().mode) ? Version{} : store.trees.version_of(trail.back());
  const auto covers = [](const Entry& entry) { return entry.is_opaque || (entry.mode != 0 && !entry.is_directory()); };
  return std::ranges::any_of(trail, covers) ? std::optional(Version{}) : std::nullopt;
}

}  // namespace

Differences differences_of(Draft& draft, Bases& bases, const Selection& selection, Strings& notes) {
  const Changes changes = bases.pending();
  check_named(draft, selection, changes);
  Differences found;
  for (const auto& change : changes) {
    if (change.is_too_deep)
      notes.push_back(sys::format("{}... is nested too deeply to be shown or to land", change.path.substr(0, 60)));
    if (!change.involves_a_file() || change.is_too_deep) continue;
    const auto base = is_git_object(change.path) ? change.on_host(draft) : bases.of(change);
    Difference one{.path = change.path,
                   .before = base ? *base : change.on_host(draft),
                   .after = change.in_draft(draft),
                   .is_against_host = !base};
    // The host's own new file, in a directory that the draft has replaced.
    if (one.before.mode == 0 && one.after.mode == 0)
      notes.push_back(sys::format("the host has added {}, in a folder that the draft removed", one.path));
    if (one.before.mode == 0 && one.after.mode == 0) continue;
    one.is_protected = is_protected(draft, change);
    Selection named;
    if (draft.holds()) named.named.insert(change.path);
    one.remark = is_in_conflict(draft, change) ? changed_on_host : objection_to(draft, change, named);
    found.push_back(std::move(one));
  }
  return found;
}

Differences differences_since(Draft& draft, Bases& bases, Store& store, const ObjectId& tree) {
  const Changes changes = find_changes(draft, true);
  record_identities(draft, changes);
  std::map<std::string, Difference> by_path;
  for (const auto& change : changes) {
    if (change.is_too_deep) continue;
    const auto then = version_in_layer(store, tree, change.path);
    by_path[change.path] = {change.path, then ? *then : bases.of(change).value_or(change.on_host(draft)),
                            change.in_draft(draft)};
  }
  // What the draft has given up since is as the host has it, or gone.
  store.trees.compare("", tree, [&](const std::string& path, const Entry&, const Entry& then) {
    if (path.starts_with('@') && store.trees.find(tree, path).mode == 0) return;
    const auto status = sys::try_open_exact(draft.host_of(path), O_PATH | O_NOFOLLOW)
                            ? sys::try_lstat(draft.host_of(path))
                            : std::nullopt;
    by_path.try_emplace(path, Difference{path, S_ISCHR(then.mode) ? Version{} : store.trees.version_of(then),
                                         status ? Version::of(draft.host_of(path), *status) : Version{}});
  });
  Differences found;
  for (auto& [path, one] : by_path) {
    one.is_protected = is_protected(draft, path, false);
    if ((one.before.is_file() || one.after.is_file()) && !is_equivalent(path, one.before, one.after))
      found.push_back(std::move(one));
  }
  return found;
}

sys::Path DraftedFiles::place_of(const sys::Path& path) const {
  const bool is_in_git = !draft_.git_directory.empty() && sys::is_within(path, draft_.git_directory);
  if (!is_in_git && !sys::is_within(path, draft_.project)) return path;
  const std::string own = draft_.upper_of(is_in_git ? path.text() : sys::relative_path(path, draft_.project));
  return sys::try_open_exact(own, O_PATH | O_NOFOLLOW) ? sys::Path(own) : path;
}

}  // namespace hutch::history
