#include "history/checkpoint.h"

#include <algorithm>

#include "history/drafts/layers.h"
#include "history/hidden_files.h"
#include "plan/json.h"
#include "plan/state_paths.h"

namespace hutch::history {
namespace {

constexpr size_t most_by_command = 100;

Snapshot within_bounds(Store& store, Scope scope, const Setting& setting) try {
  scope.may_leave_gaps = false;
  scope.room = setting.bounds.size - std::min(setting.bounds.size, store.usage());
  return take_snapshot(store, scope);
} catch (const sys::Error& error) {
  if (error.code() != EFBIG) throw;
  throw sys::Error(sys::format("the project's checkpoints have reached their {}; `hutch discard NAME` removes a run's, "
                               "and --undo-size raises the limit",
                               sys::size_text(setting.bounds.size)),
                   EFBIG);
}

}  // namespace

Scope present_of(Store& store, const Timeline& run) {
  const uint64_t size = run.setting.bounds.size;
  return {.roots = Scope::roots_of(run.setting.project, run.setting.git_directory),
          .cache = {run.checkpoints.back().tree, store.cached(Store::Cache::checkpoint).is_from_this_boot},
          .first = run.at(Timeline::start).tree,
          .room = size - std::min(size, store.usage()),
          .may_leave_gaps = true};
}

void add_checkpoint(Store& store, Timeline& timeline, Checkpoint checkpoint) {
  checkpoint.time = plan::timestamp();
  const auto by_command = [](const Checkpoint& one) { return one.taker == Checkpoint::Taker::command; };
  std::vector<Checkpoint>& all = timeline.checkpoints;
  all.push_back(std::move(checkpoint));
  if (static_cast<size_t>(std::ranges::count_if(all, by_command)) > most_by_command)
    all.erase(std::ranges::find_if(all, by_command));
  with_spare_room(timeline.is_draft ? timeline.directory : store.directory, [&] { timeline.save(); });
}

std::string take_checkpoint(const sys::Path& state_directory, const std::string& directory, std::string label,
                            Checkpoint::Taker taker) {
  const sys::Fd lock = lock_records(directory);
  std::optional<Draft> draft;
  if (sys::parent_path(directory) == plan::drafts_directory(state_directory).text())
    draft.emplace(state_directory, sys::base_name(directory), Draft::Access::read).load();
  Timeline timeline = draft ? timeline_of(*draft) : Timeline(directory);
  if (!draft) timeline.load();
  if (label.empty()) label = timeline.next_label(taker == Checkpoint::Taker::command ? "turn" : "saved");
  timeline.check_label(label);
  Store store(state_directory, timeline.setting.project);
  const Scope scope = draft ? prepare_layers(store, *draft, timeline) : present_of(store, timeline);
  const bool is_reviewed = timeline.find(Timeline::end) != nullptr && timeline.at(Timeline::end).is_reviewed;
  const ObjectId tree = within_bounds(store, scope, timeline.setting).tree;
  add_checkpoint(store, timeline, {.label = label, .tree = tree, .taker = taker, .is_reviewed = is_reviewed});
  return label;
}

Differences differences_between(Store& store, const Timeline& run, const ObjectId& before, const ObjectId& after,
                                Strings& notes) {
  Differences found;
  std::map<std::string, Strings> unseen;
  const HiddenFiles hidden(store, run);
  store.trees.compare(before, after, [&](const std::string& path, const Entry& was, const Entry& is) {
    if (hidden.includes(path, was, is)) {
      if (!was.is_directory() && !is.is_directory())
        unseen["changed, and not shown as it was hidden from the run"].push_back(path);
    } else if (const Gap gap = is.gap != Gap::none ? is.gap : was.gap; gap != Gap::none) {
      const char* what = was.mode == 0 ? "new" : is.mode == 0 ? "removed" : "changed";
      unseen[sys::format("{}, and not shown as it is {}", what, describe(gap))].push_back(
          path + (was.is_directory() || is.is_directory() ? "/" : ""));
    } else if ((was.mode != 0 && !was.is_directory()) || (is.mode != 0 && !is.is_directory())) {
      found.push_back({path, store.trees.version_of(was), store.trees.version_of(is)});
    }
  });
  for (const auto& [what, paths] : unseen) notes.push_back(sys::format("{}: {}", what, sys::listed(paths, 20)));
  return found;
}

}  // namespace hutch::history
