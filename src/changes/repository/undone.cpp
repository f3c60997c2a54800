#include "changes/repository/undone.h"

#include <algorithm>
#include <map>
#include <set>

#include "sys/file_tree.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

class GitUndoPlanner {
 public:
  GitUndoPlanner(const UndoneRepository& context, const RepositoryChanges& repository)
      : context_(context),
        store_(context.bench.store),
        place_(repository.place),
        changes_(repository.changes),
        now_(store_, context.now, place_),
        target_(store_, context.target, place_),
        on_host_(context.scope.host_of(place_.common)),
        edits_(store_, now_, "hutch: undo") {
    for (const auto& side : context.ours) ours_.emplace_back(store_, side, place_);
    for (const auto& [from, to] : context.pauses)
      pauses_.emplace_back(GitState(store_, from, place_), GitState(store_, to, place_));
    for (const auto& one : git::work_trees_of(sys::HostFiles(), on_host_)) {
      const bool is_there = one.pointer.empty() || sys::try_lstat(one.pointer);
      if (context.scope.path_of(one.directory) != place_.own && is_there && !context.forces) others_.push_back(one);
    }
  }

  GitUndo plan() {
    const bool restores_checkout = plan_checkout();
    if (!result_.refusal.empty()) return std::move(result_);
    bool is_whole = restores_checkout || now_.has_same_checkout(target_);
    git::Refs moves;
    for (const auto& name : now_.refs_that_differ(target_, changes_)) {
      const std::string reason = objection_to(name, restores_checkout);
      if (reason.empty()) moves[name] = target_.ref(name);
      // What keeps undone commits stays, and is a loose ref unless git has packed it.
      const bool is_keeper = name.starts_with("refs/hutch/");
      if (!reason.empty() && !is_keeper && !name.starts_with("refs/remotes/"))
        result_.left[reason].push_back(short_name(name));
      is_whole &= reason.empty() || (is_keeper && !now_.packed().contains(name));
    }
    // With the checkpoint's files, these would go though no ref has another value.
    is_whole &= moves.contains(stash_ref) || now_.stash() == target_.stash();
    for (const auto& [name, id] : now_.packed())
      is_whole &= !name.starts_with("refs/hutch/") || target_.packed().contains(name);
    keep_commits(moves, restores_checkout);
    is_whole ? restore_ref_files() : move_refs(moves);
    restore_missing_worktrees();
    result_.state = edits_.finish();
    if (is_whole) {
      std::erase_if(result_.state, [&, seen = std::set<std::string>()](const Change& step) mutable {
        return !seen.insert(step.path).second;
      });
    }
    for (const auto& change : changes_) {
      if (part_of(place_, change.path) == GitPart::object && change.after.exists() &&
          (!change.before.exists() || change.involves_a_file()))
        result_.objects.push_back(change);
    }
    return std::move(result_);
  }

 private:
  // True if HEAD, the index and HEAD's branch go back.
  bool plan_checkout() {
    const auto is_now = [&](const GitState& state) { return state.has_same_checkout(now_); };
    const auto moves = [](const auto& pause) { return !pause.first.has_same_checkout(pause.second); };
    const bool is_ours = std::ranges::any_of(ours_, is_now);
    if (target_.has_same_checkout(now_) && !context_.forces && !is_ours) return false;
    const char* fix = "to go back all the same, and keep every commit: --force; to restore only some files, name them";
    if (!context_.forces && std::ranges::any_of(pauses_, moves) && !target_.has_same_checkout(now_)) {
      result_.refusal =
          sys::format("you have used git between the agent's turns; to take back the last turn: --last; {}", fix);
    } else if (!context_.forces && !is_ours) {
      const auto staged = now_.staged_differently(ours_.front());
      const auto is_restored = [&](const std::string& path) {
        return context_.restored_files.contains(
            place_.common.starts_with('/')
                ? path
                : place_.common.substr(0, place_.common.size() - std::min<size_t>(place_.common.size(), 4)) + path);
      };
      if (!ours_.front().has_same_checkout(target_) || !staged || std::ranges::any_of(*staged, is_restored)) {
        result_.refusal = sys::format(
            "you have staged, committed or switched branches since the run ended, so its changes are no longer only "
            "the run's; {}",
            fix);
      }
      return false;
    }
    const auto has_its_branch = [&](const git::WorkTree& one) {
      return !one.branch.empty() && one.branch == target_.branch();
    };
    if (std::ranges::any_of(others_, has_its_branch)) {
      result_.refusal =
          sys::format("another worktree has {} checked out now; switch there first", short_name(target_.branch()));
    }
    if (target_.branch() != now_.branch() && !target_.branch().empty() && now_.ref(target_.branch()) != target_.tip() &&
        !objection_to(target_.branch(), true).empty())
      result_.refusal = sys::format("{} has moved since the run ended; {}", short_name(target_.branch()), fix);
    for (const auto& change : changes_) {
      if (part_of(place_, change.path) == GitPart::checkout) edits_.put(change.path, change.before, change.after);
    }
    return true;
  }

  std::string objection_to(const std::string& name, bool restores_checkout) {
    if (name.starts_with("refs/hutch/")) return changed_later;
    if (context_.forces) return "";
    const auto has_it = [&](const git::WorkTree& one) { return one.branch == name; };
    const bool is_own = name == target_.branch() || name == now_.branch();
    // Worktrees share their refs and their stash, so with others at work only what is missing comes back.
    if (std::ranges::any_of(others_, has_it) || (!others_.empty() && !is_own && !now_.ref(name).empty()))
      return of_another_worktree;
    if (name == now_.branch() && !restores_checkout) return changed_later;
    if (std::ranges::any_of(pauses_,
                            [&](const auto& pause) { return pause.first.ref(name) != pause.second.ref(name); }))
      return changed_while_idle;
    return std::ranges::any_of(ours_, [&](const GitState& state) { return state.ref(name) == now_.ref(name); })
               ? ""
               : changed_later;
  }

  // Exactly as they were, logs and all.
  void restore_ref_files() {
    for (const auto& change : changes_) {
      const std::string inside = sys::relative_path(change.path, place_.common);
      if (part_of(place_, change.path) == GitPart::ref && !sys::is_within(inside, "refs/hutch"))
        edits_.put(change.path, change.before, change.after);
    }
  }

  void move_refs(const git::Refs& moves) {
    for (const auto& [name, id] : moves) {
      if (name == stash_ref) {
        edits_.carry_stash(now_.stash(), target_.stash());
      } else {
        edits_.set_ref(name, id);
      }
    }
    // The run may have dropped a stash beside one that stays.
    if (!moves.contains(stash_ref)) {
      Strings kept = target_.stash();
      std::erase_if(kept, [&, left = ours_.front().stash()](const std::string& line) {
        return std::ranges::none_of(
            left, [&](const std::string& other) { return logged_commit(other) == logged_commit(line); });
      });
      edits_.carry_stash(kept, target_.stash(), true);
    }
  }

  void restore_missing_worktrees() {
    for (const auto& change : changes_) {
      if (part_of(place_, change.path) != GitPart::other_checkout) continue;
      const bool is_in_use = std::ranges::any_of(others_, [&](const git::WorkTree& one) {
        return one.pointer.empty()
                   ? !sys::is_within(change.path, place_.common + "/worktrees") && now_.file("HEAD").exists()
                   : sys::is_within(context_.scope.host_of(change.path), one.directory);
      });
      if (!is_in_use) edits_.put(change.path, change.before, change.after);
    }
  }

  // Whoever made them: the user may have committed during the run.
  void keep_commits(const git::Refs& moves, bool restores_checkout) {
    std::map<std::string, std::string> going;
    for (const auto& [name, id] : moves) {
      if (name.starts_with("refs/heads/") && !now_.ref(name).empty())
        going[as_ref_part(short_name(name))] = now_.ref(name);
    }
    if (restores_checkout && now_.branch().empty() && !now_.tip().empty()) going["HEAD"] = now_.tip();
    for (const auto& line : moves.contains(stash_ref) ? now_.stash() : Strings{})
      going[sys::format("stash-{:.7}", logged_commit(line))] = logged_commit(line);
    if (going.empty() || now_.file("reftable").exists()) return;
    Strings staying{target_.tip()};
    for (const auto& [name, id] : git::read_refs(sys::HostFiles(), on_host_)) {
      // The user may drop a stash at any time.
      if (name != stash_ref) staying.push_back(moves.contains(name) ? moves.at(name) : id);
    }
    for (const auto& line : target_.stash()) staying.push_back(logged_commit(line));
    const Commits commits(context_.bench, {on_host_ / "objects"}, going.begin()->second, now_.text("shallow"));
    const std::set<std::string> unmoved(staying.begin(), staying.end());
    // The run may have pruned a commit that is coming back, and with it the way to its ancestors.
    const bool is_sure = target_.tip().empty() || !commits.resolve({target_.tip()}).at(0).empty();
    size_t named = 0;
    for (const auto& [name, id] : going) {
      const Strings lost = unmoved.contains(id) ? Strings{} : commits.list(id, staying);
      if (lost.empty()) continue;
      const std::string keeper = context_.keeping + "/" + name;
      edits_.put(place_.common + "/" + keeper, now_.file(keeper), store_.add_text(id + "\n"));
      if (++named > 10) continue;
      result_.notes.push_back(
          sys::format("these commits {}leave {}, and stay at {}:", is_sure ? "" : "may ", name, keeper));
      for (const auto& commit : lost) result_.notes.push_back("  " + commit);
    }
  }

  const UndoneRepository& context_;
  ContentStore& store_;
  const GitPlace& place_;
  const ChangeSet& changes_;
  GitState now_;
  GitState target_;
  sys::Path on_host_;
  GitEdits edits_;
  std::vector<GitState> ours_;
  std::vector<std::pair<GitState, GitState>> pauses_;
  std::vector<git::WorkTree> others_;
  GitUndo result_;
};

}  // namespace

GitUndo plan_git_undo(const UndoneRepository& context, const RepositoryChanges& repository) {
  return GitUndoPlanner(context, repository).plan();
}

}  // namespace hutch::changes
