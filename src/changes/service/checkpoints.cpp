#include "changes/service/checkpoints.h"

#include <ranges>

#include "changes/review/diff.h"
#include "changes/sources/draft_history.h"
#include "changes/sources/migration.h"
#include "changes/sources/overlay.h"
#include "changes/sources/run.h"

namespace hutch::changes {
namespace {

std::string label_for(const Timeline& timeline, const ipc::SaveCheckpoint& request) {
  if (!request.label.empty()) return request.label;
  if (request.taker != ipc::Taker::command) return timeline.next_label("saved");
  const auto turns = std::views::reverse(timeline.checkpoints);
  const auto last = std::ranges::find(turns, ipc::Turn::begins, &Checkpoint::turn);
  if (request.turn != ipc::Turn::ends || last == turns.end()) return timeline.next_label("turn");
  return timeline.find(last->label + "-end") == nullptr ? last->label + "-end"
                                                        : timeline.next_label(last->label + "-end");
}

}  // namespace

ipc::CheckpointList list_checkpoints(ContentStore& store, Subject& subject) {
  if (!subject.run) open_draft(store, *subject.draft);
  const Timeline timeline = subject.run ? *subject.run : timeline_of(*subject.draft);
  const auto changes_between = [&](const ObjectId& before, const ObjectId& after) {
    if (subject.run) return store.trees.changes(before, after);
    return Overlay(store, *subject.draft, after).changes_since(Overlay(store, *subject.draft, before));
  };
  ipc::CheckpointList list{.agent = timeline.agent};
  const Checkpoint* previous = nullptr;
  for (const auto& one : timeline.checkpoints) {
    auto& row = list.rows.emplace_back(ipc::CheckpointList::Row{
        one.label, one.time, std::string(Checkpoint::taker_names.at(static_cast<size_t>(one.taker))), one.prompt});
    try {
      if (previous != nullptr)
        row.changes = summarize_changes(store, timeline.scope, changes_between(previous->tree, one.tree), true);
    } catch (const sys::Error& error) {
      row.changes = error.what();
    }
    previous = &one;
  }
  return list;
}

std::string save_checkpoint(ContentStore& store, Subject& subject, const ipc::SaveCheckpoint& request) {
  const sys::Fd lock = lock_records(subject.run ? subject.run->directory : subject.draft->directory);
  subject.run ? subject.run->load() : open_draft(store, *subject.draft, true);
  Timeline timeline = subject.run ? *subject.run : timeline_of(*subject.draft);
  std::string label = label_for(timeline, request);
  timeline.check_label(label);
  const Checkpoint* end = timeline.find(Timeline::end);
  const ObjectId tree = subject.run ? take_bounded(store, present_of(store, timeline), timeline.scope)
                                    : take_draft_snapshot(store, *subject.draft, timeline, true);
  timeline.add(store, {.label = label,
                       .tree = tree,
                       .taker = request.taker,
                       .turn = request.turn,
                       .prompt = request.prompt,
                       .is_reviewed = end != nullptr && end->is_reviewed});
  return label;
}

}  // namespace hutch::changes
