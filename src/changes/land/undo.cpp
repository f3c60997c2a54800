#include "changes/land/undo.h"

#include <algorithm>
#include <ranges>

#include "changes/land/apply.h"
#include "changes/land/undo_plan.h"
#include "changes/review/diff.h"
#include "changes/review/interview.h"
#include "changes/sources/agent_settings.h"
#include "changes/sources/draft.h"
#include "changes/sources/run.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

class Undoer {
 public:
  Undoer(const Workbench& bench, const Asker& asker, Timeline& run, const ipc::UndoRun& request)
      : bench_(bench),
        store_(bench.store),
        asker_(asker),
        run_(run),
        request_(request),
        selection_(run.scope, request.paths) {}

  ipc::RunUndone run() {
    if (request_.asking != ipc::Say::nothing && !ask()) return std::move(result_);
    if (sys::try_lstat(store_.journal())) result_.done.emplace_back("finished the undo or apply that was under way");
    const sys::Fd turn = take_turn(store_);
    const sys::Fd lock = lock_records(run_.directory);
    run_.load();
    UndoPlan plan = make_plan();
    if (!plan.landing.is_empty()) restore(plan, lock);
    const bool is_whole = selection_.is_whole() && target_.label == Timeline::start;
    if (is_whole) restore_settings(plan);
    if (is_whole && !run_.applied_draft.empty() && !result_.done.empty())
      result_.done.push_back(unapply_draft(store_, run_));
    if (is_whole && run_.applied_draft.empty() && !run_.is_live() && withdraw_held(store_, run_.name)) {
      result_.done.push_back(
          sys::format("later runs won't start from its changes to protected files; they stay in the draft {}",
                      sys::shell_word(run_.name)));
    }
    report(plan);
    return std::move(result_);
  }

 private:
  UndoPlan make_plan() {
    target_ = request_.is_last_turn ? before_last_turn(run_)
                                    : run_.at(request_.label.empty() ? Timeline::start : request_.label);
    now_ = take_snapshot(store_, present_of(store_, run_)).tree;
    for (const auto& path : selection_.named) {
      if (store_.trees.find(now_, path).exists() || store_.trees.find(target_.tree, path).exists()) continue;
      throw sys::Error(
          sys::format("neither the project nor the checkpoint has {}; `hutch diff --stat {}` lists what changed", path,
                      sys::shell_word(run_.name)));
    }
    saved_as_ = run_.next_label("undo");
    UndoPlan plan = plan_undo(bench_, run_, now_, target_, selection_, request_.forces, saved_as_);
    if (!plan.refusals.empty()) throw sys::Error("nothing was changed: " + sys::join(plan.refusals, "; "));
    if (!plan.landing.is_empty()) note_neighbours(plan);
    return plan;
  }

  // Nothing tells their changes from this run's.
  void note_neighbours(UndoPlan& plan) const {
    const auto lasted_past = [](const Timeline& one, const Timeline& other) {
      const Checkpoint* end = one.find(Timeline::end);
      return end != nullptr ? end->time > other.checkpoints[0].time : one.is_live();
    };
    Strings problems;
    Strings names;
    for (const auto& other : runs_in(store_.directory, problems)) {
      if (other.name != run_.name && lasted_past(other, run_) && lasted_past(run_, other)) names.push_back(other.name);
    }
    if (!names.empty())
      plan.notes.push_back(sys::format("what {} changed at the same time goes back too", sys::listed(names)));
  }

  // False if that was all.
  bool ask() {
    const int64_t asked_at = sys::now_nanoseconds();
    UndoPlan plan = make_plan();
    if (Strings left; selection_.is_whole() && target_.label == Timeline::start &&
                      !steps_to_undo_settings(store_, run_, left).empty()) {
      asker_.send(ipc::Remark{run_.applied_draft.empty()
                                  ? "the run's changes to the agent's own settings go back"
                                  : "the applied changes to your files outside the project go back"});
      if (plan.landing.is_empty()) return request_.asking != ipc::Say::only_showing;
    }
    if (plan.landing.is_empty()) return request_.asking != ipc::Say::only_showing || (report(plan), false);
    if (request_.asking == ipc::Say::each_file) {
      ChangeSet all = std::move(plan.landing.files);
      std::ranges::move(plan.landing.git_state, std::back_inserter(all));
      const Review review =
          sort_for_review(store_, run_.scope, as_differences(std::move(all)), run_.scope.host(), selection_, true);
      selection_.asked_at = asked_at;
      if (choose_from(bench_, asker_, review, "restore", selection_)) return true;
    } else {
      asker_.send(ipc::Remark{sys::format("going back to {} of {} would change:", target_.label, run_.name)});
      summarize_steps(bench_, asker_, plan.landing.files);
      if (!plan.landing.git_state.empty()) asker_.send(ipc::Remark{"git's branches and index go back too"});
      for (const auto& note : plan.notes) asker_.send(ipc::Remark{note});
      for (const auto& [reason, paths] : plan.left)
        asker_.send(ipc::Remark{sys::format("{}: {}", reason, sys::listed(paths, 20))});
      if (request_.asking == ipc::Say::only_showing) return false;
      if (asker_.offer("go back?", "yn") == 'y') return true;
    }
    result_.done.emplace_back("nothing was restored");
    return false;
  }

  void restore(UndoPlan& plan, const sys::Fd& lock) {
    const Checkpoint* end = run_.find(Timeline::end);
    if (!sys::contains(run_.restored_trees, target_.tree)) run_.restored_trees.push_back(target_.tree);
    run_.restored_parts.insert(run_.restored_parts.end(), plan.merged.begin(), plan.merged.end());
    run_.add(store_, {.label = saved_as_, .tree = now_, .is_reviewed = end != nullptr && end->is_reviewed});
    sys::must("save the checkpoint", ::syncfs, lock.get());
    plan.landing.kept = sys::format("{}/replaced/{}", run_.directory, saved_as_);
    const Landed landed = land(store_, run_.scope, plan.landing);
    size_t files = 0;
    bool has_uncopied = false;
    for (const auto& step : plan.landing.files) {
      has_uncopied |= step.before.gap != Gap::none;
      files += step.involves_a_file() && !run_.scope.is_git_data(step.path) && !landed.left_paths.contains(step.path)
                   ? 1
                   : 0;
    }
    result_.done.push_back(
        sys::format("restored {}{} in {}, as at {} of {}", sys::counted(files, "file"),
                    plan.landing.git_state.empty() && plan.landing.objects.empty() ? "" : " and git's data",
                    run_.scope.project, target_.label, run_.name));
    std::ranges::move(plan.notes, std::back_inserter(result_.done));
    if (has_uncopied) result_.done.push_back("what no checkpoint has a copy of is in " + plan.landing.kept);
    result_.done.push_back(
        sys::format("to take that back: hutch undo {} --to {}", sys::shell_word(run_.name), saved_as_));
    for (const auto& [reason, paths] : landed.left) plan.left[reason] = paths;
    plan.has_failed |= !landed.left.empty();
  }

  void restore_settings(UndoPlan& plan) {
    Strings left;
    Landing landing{.files = steps_to_undo_settings(store_, run_, left), .kept = run_.directory + "/replaced/settings"};
    if (!left.empty()) plan.left["the agent's settings that have changed again since, so left"] = left;
    if (landing.is_empty()) return;
    for (const auto& [reason, paths] : land(store_, run_.scope, landing).left) plan.left[reason] = paths;
    result_.done.push_back((run_.applied_draft.empty()
                                ? "restored the agent's own settings; the run's are in "
                                : "restored your files outside the project; the applied ones are in ") +
                           landing.kept);
  }

  void report(const UndoPlan& plan) {
    if (result_.done.empty()) {
      result_.done.push_back(
          plan.left.empty() ? sys::format("nothing differs from {} of {}; `hutch checkpoints` lists the other runs",
                                          target_.label, run_.name)
                            : "nothing was restored");
    }
    for (const auto& [reason, paths] : plan.left)
      result_.left.push_back(sys::format("{}: {}", reason, sys::listed(paths, 50)));
    result_.has_failed = plan.has_failed;
  }

  const Workbench& bench_;
  ContentStore& store_;
  const Asker& asker_;
  Timeline& run_;
  const ipc::UndoRun& request_;
  Selection selection_;
  Checkpoint target_;
  ObjectId now_;
  std::string saved_as_;
  ipc::RunUndone result_;
};

}  // namespace

ipc::RunUndone undo_run(const Workbench& bench, const Asker& asker, Timeline& run, const ipc::UndoRun& request) try {
  return Undoer(bench, asker, run, request).run();
} catch (const sys::Error& error) {
  if (error.code() == 0 || error.code() == EAGAIN) throw;
  throw sys::Error(sys::format("{}; nothing is lost: mend that, and undo again", error.what()), error.code());
}

const Checkpoint& before_last_turn(const Timeline& run) {
  const Checkpoint* last_end = nullptr;
  for (const auto& one : std::views::reverse(run.checkpoints)) {
    if (one.taker != ipc::Taker::command) continue;
    // An agent may only say when a turn has ended.
    if (one.turn != ipc::Turn::ends || last_end != nullptr) return one;
    last_end = &one;
  }
  return run.at(Timeline::start);
}

}  // namespace hutch::changes
