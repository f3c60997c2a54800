#include "changes/land/undo_plan.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "changes/land/databases.h"
#include "changes/repository/undone.h"
#include "changes/sources/overlay.h"
#include "changes/sources/run.h"
#include "sys/file_tree.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

constexpr const char* damaged = "not restored, since the stored copy is damaged or was removed";

std::string not_copied(const Entry& entry) {
  return sys::format("not restored, since the checkpoint has no copy of what is {}", describe(entry.gap));
}

// The times after `target` in which the agent was idle. Only one that marks both ends of its turns has any.
std::vector<std::pair<ObjectId, ObjectId>> pauses_of(const Timeline& run, const Checkpoint& target,
                                                     const ObjectId& now) {
  std::vector<std::pair<ObjectId, ObjectId>> pauses;
  if (std::ranges::count(run.checkpoints, ipc::Turn::begins, &Checkpoint::turn) == 0) return pauses;
  bool is_idle = true;
  bool counts = false;
  ObjectId since;
  for (const auto& one : run.checkpoints) {
    const bool is_last = one.label == Timeline::end;
    if (counts && is_idle && (one.turn == ipc::Turn::begins || is_last)) pauses.emplace_back(since, one.tree);
    if (is_last) return pauses;
    if (one.turn != ipc::Turn::unknown) is_idle = one.turn == ipc::Turn::ends;
    if (one.turn == ipc::Turn::ends || one.label == target.label) since = one.tree;
    counts |= one.label == target.label;
  }
  if (counts && is_idle && run.is_live() && run.restored_trees.empty()) pauses.emplace_back(since, now);
  return pauses;
}

class UndoPlanner {
 public:
  UndoPlanner(const Workbench& bench, const Timeline& run, ObjectId now, const Checkpoint& target,
              const Selection& selection, bool forces)
      : bench_(bench),
        store_(bench.store),
        run_(run),
        scope_(run.scope),
        now_(std::move(now)),
        target_(target),
        selection_(selection),
        forces_(forces),
        pauses_(forces ? decltype(pauses_){} : pauses_of(run, target, now_)) {
    const Checkpoint* end = run.find(Timeline::end);
    const auto is_in_run = [](const Checkpoint& one) { return !one.label.starts_with("undo-"); };
    ours_.push_back(run.is_live()    ? now_
                    : end != nullptr ? end->tree
                                     : std::ranges::find_if(std::views::reverse(run.checkpoints), is_in_run)->tree);
    ours_.insert(ours_.end(), run.restored_trees.begin(), run.restored_trees.end());
    later_ = end != nullptr ? changed_later
                            : "the run was cut off, so these may be later work, and were left; --force restores them";
  }

  UndoPlan plan(const std::string& saved_as) {
    ChangeSet changes = store_.trees.changes(now_, target_.tree);
    std::vector<RepositoryChanges> repositories = take_repositories(store_, scope_, changes, then_);
    std::vector<std::string> reasons;
    Databases databases({scope_.host(), then_});
    std::map<std::string, std::string> held_back;  // The reasons of groups that can't go back whole.
    std::set<std::string> wanted_groups;
    for (auto& change : changes) {
      const std::string group = group_of(databases, change);
      const std::string& reason = reasons.emplace_back(objection_to(change));
      if (group.empty()) continue;
      if (is_wanted(change)) wanted_groups.insert(group);
      if (!reason.empty() && !change.path.ends_with("-shm") && change.involves_a_file())
        held_back.try_emplace(group, reason);
      if (!scope_.is_git_data(group) && Databases::is_open(scope_.host_of(group)))
        held_back[group] = "a program has that database open, so left; stop it, and undo again";
    }
    for (size_t i = 0; i < changes.size(); ++i) {
      const std::string group = group_of(databases, changes[i]);
      if (group.empty() ? is_wanted(changes[i]) : wanted_groups.contains(group))
        decide(std::move(changes[i]), group.empty() ? reasons[i] : held_back[group], group);
    }
    for (auto& repository : repositories) plan_repository(repository, saved_as);
    sort_by_path(result_.landing.git_state);
    return std::move(result_);
  }

 private:
  // A repository that only one side has goes or stays whole.
  std::string group_of(Databases& databases, const Change& change) {
    const size_t at = ("/" + change.path + "/").find("/.git/");
    if (!scope_.is_git_data(change.path)) return databases.group_of(change);
    return at != std::string::npos && !then_(change.path.substr(0, at + 4)).exists() ? change.path.substr(0, at + 4)
                                                                                     : "";
  }

  [[nodiscard]] bool is_wanted(const Change& change) const {
    const bool is_on_the_way =
        change.after.is_directory() && !change.before.is_directory() && selection_.leads_on(change.path);
    return is_on_the_way ||
           selection_.includes(change.path, change.before.is_directory() != change.after.is_directory());
  }

  void decide(Change change, const std::string& reason, const std::string& group) {
    const auto& [path, now, then] = change;
    // A socket needs its server, and a lock would only stop git.
    if (S_ISSOCK(then.mode) || S_ISCHR(then.mode) || S_ISBLK(then.mode) ||
        (then.exists() && scope_.is_git_data(path) && path.ends_with(".lock")))
      return;
    if (reason.empty()) {
      if (!store_.are_same(now, then) || now.gap != then.gap) result_.landing.files.push_back(std::move(change));
      return;
    }
    result_.has_failed |=
        reason == damaged || (then.gap != Gap::none && then.gap != Gap::ignored && reason == not_copied(then));
    const bool is_told_by_its_files =
        now.has_tree() && !then.exists() && (reason == later_ || reason == changed_while_idle);
    const std::string* worktree = reason == of_another_worktree ? worktree_above(path) : nullptr;
    const std::string shown = worktree != nullptr ? *worktree + "/"
                              : scope_.is_git_data(group)
                                  ? group + "/"
                                  : path + (now.is_directory() || then.is_directory() ? "/" : "");
    Strings& paths = result_.left[reason];
    if (!is_told_by_its_files && !path.ends_with("__pycache__") && (paths.empty() || paths.back() != shown))
      paths.push_back(shown);
    if (paths.empty()) result_.left.erase(reason);
  }

  // A linked worktree in the project, in which another agent may be at work.
  const std::string* worktree_above(const std::string& path) {
    if (!worktrees_) {
      worktrees_.emplace();
      const sys::Path common(scope_.git_directory.empty() ? scope_.project + "/.git" : scope_.git_directory);
      for (const auto& one : Entry::at(common).is_directory() ? git::work_trees_of(sys::HostFiles(), common)
                                                              : std::vector<git::WorkTree>{}) {
        const std::string top = one.pointer.empty() ? "/" : scope_.path_of(one.pointer.parent());
        if (!top.starts_with('/') && top != "." && sys::try_lstat(one.pointer)) worktrees_->push_back(top);
      }
    }
    const auto found =
        std::ranges::find_if(*worktrees_, [&](const std::string& top) { return sys::is_within(path, top); });
    return found == worktrees_->end() ? nullptr : &*found;
  }

  [[nodiscard]] bool is_named(const std::string& path) const {
    return selection_.has_reviewed(path, [](const std::string& above) { return above != "."; });
  }

  // It may put a merged file in the place of the checkpoint's.
  std::string objection_to(Change& change) {
    auto& [path, now, then] = change;
    // Unless it went along with its folder.
    if (const std::string* hidden = scope_.hidden_above(path);
        hidden != nullptr && store_.trees.find(now_, sys::parent_path(*hidden)).is_directory() &&
        !selection_.named.contains(path) && !selection_.named.contains(*hidden))
      return "hidden from the run, so left; name it to restore it";
    if (!forces_ && worktree_above(path) != nullptr && !is_named(path)) return of_another_worktree;
    if (then.gap != Gap::none && (then.gap != Gap::linked || store_.is_lost(then))) return not_copied(then);
    if (now.is_directory() && now.gap != Gap::none && !then.exists() && !forces_ && !is_named(path))
      return sys::format("left, since it is {}; name it to remove it", describe(now.gap));
    if (!target_.is_reviewed && then.exists() && is_planted(change))
      return "protected, and from while the command ran, so left; name it to restore it";
    if (selection_.asked_at != 0 && selection_.accepted.contains(path) && now.modified > selection_.asked_at)
      return "changed while you were choosing, so left";
    if (!forces_ && !is_ours(change)) return later_;
    if (const auto part = selection_.in_part.find(path); part != selection_.in_part.end())
      use_made(then, store_.add_text(part->second, then.mode));
    if (is_wanted(change) && !is_intact(then)) return damaged;
    return is_named(path) || keep_idle_changes(change) ? "" : changed_while_idle;
  }

  void use_made(Entry& entry, Entry made) {
    if (made.is_regular()) result_.merged.push_back(made.content);
    entry = std::move(made);
  }

  // False if they can't be told from the agent's.
  bool keep_idle_changes(Change& change) {
    Entry wanted = change.after;
    for (const auto& [from, to] : pauses_) {
      const Entry before = store_.trees.find(from, change.path);
      const Entry after = store_.trees.find(to, change.path);
      if (before.looks_like(after)) continue;
      const Merged merged = merge(bench_, before, wanted, after);
      if (merged.outcome != Merged::Outcome::clean) return false;
      wanted = merged.entry;
    }
    if (wanted == change.after) return true;
    if (store_.are_same(wanted, change.before)) return false;
    result_.notes.push_back(sys::format("{} keeps what was changed in it while the agent was idle", change.path));
    use_made(change.after, wanted);
    return true;
  }

  bool is_intact(const Entry& entry) {
    if (!entry.is_regular() || entry.gap != Gap::none || store_.objects.is_intact(entry.content)) return true;
    store_.objects.forget_if_damaged(entry.content);
    store_.set_cached("");
    return false;
  }

  bool is_planted(const Change& change) {
    const Entry& then = change.after;
    const auto is_protected = [&](const std::string& path) { return scope_.is_hazard(path, true, then_); };
    const bool is_setuid = then.is_regular() && (then.mode & (S_ISUID | S_ISGID)) != 0;
    return !then.is_directory() && (is_setuid || scope_.is_hazard(change.path, false, then_)) &&
           !then.looks_like(store_.trees.find(run_.at(Timeline::start).tree, change.path)) &&
           !selection_.has_reviewed(change.path, is_protected);
  }

  // True if the run, or an undo, left it so.
  bool is_ours(const Change& change) {
    const Entry& now = change.before;
    const auto has_it = [&](const ObjectId& tree) {
      const Entry known = store_.trees.find(tree, change.path);
      return known.looks_like(now) || are_equivalent(store_, scope_, change.path, known, now);
    };
    return (now.is_regular() && sys::contains(run_.restored_parts, now.content)) || std::ranges::any_of(ours_, has_it);
  }

  void plan_repository(const RepositoryChanges& repository, const std::string& saved_as) {
    const GitPlace& place = repository.place;
    const std::string top = sys::parent_path(place.common);
    const auto is_accepted = [&](const Change& change) { return selection_.accepted.contains(change.path); };
    if (selection_.asked_at != 0 ? std::ranges::none_of(repository.changes, is_accepted)
                                 : !selection_.includes(place.own + "/HEAD"))
      return;
    if (!forces_ && worktree_above(top) != nullptr) return;
    UndoneRepository context{.bench = bench_,
                             .scope = scope_,
                             .keeping = sys::format("refs/hutch/{}/{}", as_ref_part(run_.name), saved_as),
                             .now = store_.trees.side(now_),
                             .target = then_,
                             .forces = forces_};
    for (const auto& tree : ours_) context.ours.push_back(store_.trees.side(tree));
    for (const auto& [from, to] : pauses_) context.pauses.emplace_back(store_.trees.side(from), store_.trees.side(to));
    for (const auto& step : result_.landing.files) context.restored_files.insert(step.path);
    GitUndo git = plan_git_undo(context, repository);
    std::erase_if(git.state, [&](const Change& step) {
      const bool is_held = !target_.is_reviewed && step.after.exists() && is_planted(step);
      if (is_held)
        result_.left["protected, and from while the command ran, so left; name it to restore it"].push_back(step.path);
      return is_held;
    });
    const auto is_missing = [&](const Change& step) { return store_.is_lost(step.after) || !is_intact(step.after); };
    if (git.refusal.empty() &&
        (std::ranges::any_of(git.objects, is_missing) || std::ranges::any_of(git.state, is_missing)))
      git.refusal = "the stored copy of git's data is damaged, or was too large; to restore only some files, name them";
    if (!git.refusal.empty())
      result_.refusals.push_back((top == "." || place.common.starts_with('/') ? "" : "in " + top + ", ") + git.refusal);
    std::ranges::move(git.objects, std::back_inserter(result_.landing.objects));
    std::ranges::move(git.state, std::back_inserter(result_.landing.git_state));
    std::ranges::move(git.notes, std::back_inserter(result_.notes));
    for (auto& [reason, names] : git.left) std::ranges::move(names, std::back_inserter(result_.left[reason]));
  }

  const Workbench& bench_;
  ContentStore& store_;
  const Timeline& run_;
  const Scope& scope_;
  ObjectId now_;
  const Checkpoint& target_;
  Side then_ = store_.trees.side(target_.tree);
  const Selection& selection_;
  bool forces_;
  std::vector<std::pair<ObjectId, ObjectId>> pauses_;
  Strings ours_;
  std::string later_;
  std::optional<Strings> worktrees_;
  UndoPlan result_;
};

}  // namespace

UndoPlan plan_undo(const Workbench& bench, const Timeline& run, const ObjectId& now, const Checkpoint& target,
                   const Selection& selection, bool forces, const std::string& saved_as) {
  return UndoPlanner(bench, run, now, target, selection, forces).plan(saved_as);
}

}  // namespace hutch::changes
