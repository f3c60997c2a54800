#include "changes/sources/run.h"

#include <algorithm>

#include "changes/sources/agent_settings.h"
#include "changes/sources/retention.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr int64_t spare_bytes_of_a_store = int64_t{2} << 20;

// An earlier run of the same name keeps its checkpoints, as NAME.1 and so on.
Strings set_aside_namesake(const Timeline& run) {
  if (run.is_live()) sys::lock_directory(run.directory);  // It has crashed, and its last checkpoint is being taken.
  if (!run.exists()) return {};
  for (int number = 1;; ++number) {
    const std::string name = sys::format("{}.{}", run.name, number);
    const std::string other = sys::parent_path(run.directory) + "/" + name;
    if (sys::try_lstat(other)) continue;
    sys::must("rename " + run.directory, ::rename, run.directory.c_str(), other.c_str());
    return {sys::format("the checkpoints of the earlier {} are now those of {}", run.name, name)};
  }
}

Snapshot take_first(ContentStore& store, const Timeline& run, const OnProgress& on_progress) {
  const uint64_t size = run.scope.bounds.size;
  SnapshotOptions options{
      .roots = run.scope.roots(), .cache = store.cached(), .needed = run.touched, .on_progress = on_progress};
  // An apply goes ahead in any project.
  options.may_leave_gaps = !run.applied_draft.empty();
  (options.may_leave_gaps ? options.room : options.limit) = options.may_leave_gaps ? store.room_within(size) : size;
  try {
    return take_snapshot(store, options);
  } catch (const sys::Error& error) {
    if (error.code() != EFBIG) throw;
    store.set_cached("");
    throw sys::Error(sys::format("the project, less what git ignores, is over the {} that checkpoints may take; "
                                 "raise that with --undo-size, or ignore large folders in .gitignore",
                                 sys::size_text(size)),
                     EFBIG);
  }
}

}  // namespace

SnapshotOptions present_of(ContentStore& store, const Timeline& run) {
  return {.roots = run.scope.roots(),
          .cache = {run.checkpoints.back().tree, store.cached().is_from_this_boot && !run.is_trimmed},
          .first = run.at(Timeline::start).tree,
          .room = store.room_within(run.scope.bounds.size),
          .may_leave_gaps = true};
}

Strings begin_run(ContentStore& store, Timeline& run, sys::Fd& lock, const OnProgress& on_progress) {
  Strings notes = set_aside_namesake(run);
  run.began = sys::now_nanoseconds();
  try {
    with_spare_room(store.directory, [&] { sys::make_directories(run.directory); });
    lock = sys::lock_directory(run.directory);
    lock_records(run.directory);
    Snapshot first = take_first(store, run, on_progress);
    run.settings_at_start = snapshot_settings(store, run);
    run.add(store, {.label = Timeline::start, .tree = first.tree, .is_reviewed = true});
    store.set_cached(first.tree);
    std::erase_if(first.gaps[Gap::ignored], [](const auto& path) { return path.ends_with("__pycache__/"); });
    for (const auto& [gap, paths] : first.gaps) {
      if (paths.empty()) continue;
      notes.push_back(
          gap == Gap::linked
              ? "too large to copy, so undo can bring it back if it is removed, but not if it is changed: " +
                    sys::listed(paths)
              : sys::format("undo leaves out what is {}: {}", describe(gap), sys::listed(paths)));
    }
  } catch (const sys::Error& error) {
    forget_run(run.directory);
    if (is_full_disk(error.code()) && run.applied_draft.empty()) collect(store, UINT64_MAX);
    throw;
  }
  // An apply has stored files that no record names yet.
  if (run.applied_draft.empty()) std::ranges::move(make_room(store, run.scope.bounds.size), std::back_inserter(notes));
  keep_spare_room(store.directory, spare_bytes_of_a_store);
  return notes;
}

void end_run(ContentStore& store, Timeline& run, bool is_reviewed) {
  const sys::Fd lock = lock_records(run.directory);
  run.load();
  SnapshotOptions options = present_of(store, run);
  // Not the latest: a write through a mapping that was already dirty then would not have changed the file's times.
  options.cache.tree = options.first;
  options.notes_changes_since = run.applied_draft.empty() ? run.began : 0;
  const ObjectId tree = take_snapshot(store, options).tree;
  run.settings_at_end = snapshot_settings(store, run);
  run.add(store, {.label = Timeline::end, .tree = tree, .is_reviewed = is_reviewed});
  store.set_cached(tree);
}

ObjectId take_bounded(ContentStore& store, SnapshotOptions options, const Scope& scope) try {
  options.may_leave_gaps = false;
  options.room = store.room_within(scope.bounds.size);
  return take_snapshot(store, options).tree;
} catch (const sys::Error& error) {
  if (error.code() != EFBIG) throw;
  throw sys::Error(sys::format("the project's checkpoints have reached their {}; `hutch discard NAME` removes a run's, "
                               "and --undo-size raises the limit",
                               sys::size_text(scope.bounds.size)),
                   EFBIG);
}

HiddenFiles::HiddenFiles(ContentStore& store, const Timeline& run) : scope_(run.scope) {
  for (const auto& path : scope_.hidden) {
    for (const auto& checkpoint : run.checkpoints) {
      const Entry entry = store.trees.find(checkpoint.tree, path);
      if (entry.is_regular()) versions_.emplace(sys::base_name(path), entry.content);
    }
  }
}

bool HiddenFiles::includes(const Change& change) const {
  const auto is_known = [&](const Entry& entry) {
    return versions_.contains({sys::base_name(change.path), entry.content});
  };
  return !scope_.hidden.empty() &&
         (scope_.hidden_above(change.path) != nullptr || is_known(change.before) || is_known(change.after));
}

}  // namespace hutch::changes
