#include "changes/sources/agent_settings.h"

#include <set>

#include "changes/tree/snapshot.h"
#include "reader/edits.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::changes {

ObjectId snapshot_settings(ContentStore& store, const Timeline& run) {
  if (run.settings.empty()) return "";
  const std::string memo = store.directory + "/settings-cache";
  SnapshotOptions options{.cache = {sys::try_read_file(memo).value_or("")},
                          .room = store.room_within(run.scope.bounds.size),
                          .may_leave_gaps = true};
  std::set<std::string> paths(run.settings.begin(), run.settings.end());
  for (const auto& pattern : run.settings) {
    const std::string folder = sys::parent_path(pattern);
    for (const auto& entry : sys::has_glob(sys::base_name(pattern)) ? sys::try_list_directory(folder)
                                                                    : std::vector<sys::DirectoryEntry>{}) {
      if (sys::matches_glob(sys::base_name(pattern), entry.name)) paths.insert(folder + "/" + entry.name);
    }
  }
  for (const auto& path : paths) {
    if (Entry::at(path).exists()) options.roots.push_back({path, path});
  }
  ObjectId tree = take_snapshot(store, options).tree;
  if (tree != options.cache.tree) with_spare_room(store.directory, [&] { sys::replace_file(memo, tree, false); });
  return tree;
}

ChangeSet steps_to_undo_settings(ContentStore& store, const Timeline& run, Strings& left) {
  ChangeSet steps;
  if (run.settings_at_end.empty()) return steps;
  const auto add = [&](const std::string& path, const Entry& after, const Entry& before) {
    const Entry now = Entry::at(path);
    if (store.are_same(after, before) || store.are_same(now, before)) return;
    if (sys::contains(run.busy_settings, path) &&
        !reader::differ_in_servers(path, store.text_of(before), store.text_of(after)))
      return;
    if (store.are_same(now, after) && before.gap == Gap::none) {
      steps.push_back({path, now, before});
    } else {
      left.push_back(path);
    }
  };
  const Tree first = store.trees.read(run.settings_at_start);
  const Tree last = store.trees.read(run.settings_at_end);
  std::set<std::string> paths;
  for (const Tree* roots : {&first, &last}) {
    for (const auto& root : *roots) paths.insert(root.name);
  }
  for (const auto& path : paths) {
    const Entry& before = entry_in(first, path);
    const Entry& after = entry_in(last, path);
    add(path, after, before);
    store.trees.compare(after.has_tree() ? after.content : "", before.has_tree() ? before.content : "", add,
                        path + "/");
  }
  sort_by_path(steps);
  return steps;
}

void provide_own_state(const plan::DraftedState& state) {
  const auto& [shared, own, is_directory] = state;
  sys::make_directories(own.parent());
  if (is_directory) {
    sys::remove_tree(own.parent() / "work");
    for (const auto& folder : {own, own.parent() / "work"}) sys::make_directories(folder);
  } else if (!sys::try_lstat(own) && Entry::at(shared).is_regular()) {
    sys::copy_tree(AT_FDCWD, shared, AT_FDCWD, own);
  }
}

}  // namespace hutch::changes
