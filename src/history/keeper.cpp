#include "history/keeper.h"

#include <malloc.h>
#include <sys/file.h>

#include <cstdio>
#include <thread>

#include "history/checkpoint.h"
#include "history/hidden_files.h"
#include "history/retention.h"

namespace hutch::history {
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

Snapshot take_first(Store& store, const Timeline& run, const ipc::Channel& supervisor) {
  const uint64_t size = run.setting.bounds.size;
  Scope scope{.roots = Scope::roots_of(run.setting.project, run.setting.git_directory),
              .cache = store.cached(Store::Cache::checkpoint),
              .limit = size};
  uint64_t since_last_look = 0;
  scope.on_work = [&](uint64_t cost) {
    since_last_look += cost;
    if (since_last_look < 20'000) return;
    since_last_look = 0;
    if (supervisor.has_input()) throw sys::Error("the run was called off");
  };
  try {
    // It is better refused before gigabytes are copied.
    scope.only_measures = scope.cache.tree.empty();
    if (scope.only_measures) take_snapshot(store, scope);
    scope.only_measures = false;
    return take_snapshot(store, scope);
  } catch (const sys::Error& error) {
    if (error.code() != EFBIG) throw;
    store.set_cached(Store::Cache::checkpoint, "");
    throw sys::Error(sys::format("the project, less its ignored folders, is over the {} that checkpoints may take; "
                                 "raise that with --undo-size, or ignore large folders in .gitignore",
                                 sys::size_text(size)),
                     EFBIG);
  }
}

// `lock` is what shows that the run is live.
Strings begin(const plan::Plan& plan, Timeline& run, const ipc::Channel& supervisor, sys::Fd& lock) {
  Store store(plan.state_directory, plan.project);
  Strings notes = set_aside_namesake(run);
  run.setting.follow(plan);
  run.began = sys::now_nanoseconds();
  try {
    sys::make_directories(run.directory);
    lock = sys::lock_directory(run.directory);
    lock_records(run.directory);
    const Snapshot first = take_first(store, run, supervisor);
    add_checkpoint(store, run, {.label = Timeline::start, .tree = first.tree, .is_reviewed = true});
    store.set_cached(Store::Cache::checkpoint, first.tree);
    for (const auto& [gap, paths] : first.gaps)
      notes.push_back(sys::format("undo leaves out what is {}: {}", describe(gap), sys::listed(paths)));
  } catch (const sys::Error& error) {
    forget_run(run.directory);
    if (is_full_disk(error.code())) collect(store, UINT64_MAX);
    throw;
  }
  std::ranges::move(make_room(store, run.setting.bounds.size), std::back_inserter(notes));
  keep_spare_room(store.directory, spare_bytes_of_a_store);
  return notes;
}

Strings conclude(const plan::Plan& plan, Timeline& run, bool is_reviewed) {
  const sys::Fd lock = lock_records(run.directory);
  run.load();
  Store store(plan.state_directory, plan.project);
  Scope scope = present_of(store, run);
  // Not the latest: a write through a mapping that was already dirty then would not have changed the file's times.
  scope.cache.tree = scope.first;
  const ObjectId tree = take_snapshot(store, scope).tree;
  add_checkpoint(store, run, {.label = Timeline::end, .tree = tree, .is_reviewed = is_reviewed});
  store.set_cached(Store::Cache::checkpoint, tree);

  const HiddenFiles hidden(store, run);
  size_t files = 0;
  bool has_git_data = false;
  store.trees.compare(scope.first, tree, [&](const std::string& path, const Entry& was, const Entry& is) {
    const auto is_file = [](const Entry& entry) { return entry.mode != 0 && !entry.is_directory(); };
    if (hidden.covering(path) != nullptr) return;
    if (!is_git_data(path)) {
      files += is_file(was) || is_file(is) ? 1 : 0;
    } else if (!has_git_data) {
      has_git_data = !is_equivalent(path, store.trees.version_of(was), store.trees.version_of(is));
    }
  });
  if (files == 0 && !has_git_data) return {};
  return {sys::format("{0} changed{1}; to see how: hutch diff {2}; to go back: hutch undo {2}",
                      sys::counted(files, "file"), has_git_data ? ", and git's data" : "", sys::shell_word(run.name))};
}

Strings keep(const plan::Plan& plan, const std::string& directory, const ipc::Channel& supervisor) {
  Timeline run(directory);
  sys::Fd lock;
  const bool is_heard = supervisor.send(ipc::Changed{begin(plan, run, supervisor, lock)});
  ::malloc_trim(0);
  if (!is_heard || !supervisor.receive()) {
    forget_run(directory);
    return {};
  }
  const bool is_reviewed = supervisor.receive().has_value();
  // The sandbox of a supervisor that was killed takes a moment to die.
  if (!is_reviewed) std::this_thread::sleep_for(Milliseconds(100));
  return conclude(plan, run, is_reviewed);
}

}  // namespace

Keeper::Keeper(const plan::Plan& plan, const std::string& run_name, bool quiet)
    : directory(Store::directory_of(plan.state_directory, plan.project) + "/runs/" + run_name),
      job_(plan, [&](const ipc::Channel& supervisor) { return keep(plan, directory, supervisor); }) {
  if (!quiet && !sys::wait_readable(job_.fd(), Milliseconds(1000)))
    sys::tell("taking a checkpoint; later ones copy only what has changed");
  try {
    notices = job_.answer();
  } catch (const sys::Error& error) {
    throw sys::Error(sys::format("cannot take a checkpoint: {}", error.what()), error.code());
  }
}

Strings Keeper::finish() try {
  job_.send(ipc::Stop{});
  return job_.answer();
} catch (const sys::Error& error) {
  return {sys::format("the run's last checkpoint failed ({}); to go back all the same: hutch undo --force {}",
                      error.what(), sys::shell_word(sys::base_name(directory)))};
}

}  // namespace hutch::history
