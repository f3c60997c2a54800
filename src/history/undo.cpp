#include "history/undo.h"

#include <algorithm>
#include <ranges>

#include "history/checkpoint.h"
#include "history/hidden_files.h"
#include "history/lander.h"
#include "history/other_work_trees.h"
#include "plan/names.h"

namespace hutch::history {
namespace {

constexpr const char* changed_later = "changed after the run ended, so left; --force restores that too";

struct Restoration {
  std::string path;
  Entry now;
  Entry then;
};

// Decides what goes back, and what stays and why.
class UndoPlan {
 public:
  UndoPlan(Store& store, const Timeline& run, const UndoRequest& request, const ObjectId& now)
      : others(run.setting),
        store_(store),
        run_(run),
        request_(request),
        target_(run.at(request.label)),
        now_(now),
        hidden_(store, run),
        is_live_(run.is_live()) {
    const Checkpoint* end = run.find(Timeline::end);
    const auto is_in_run = [](const Checkpoint& one) { return !one.label.starts_with("undo-"); };
    ours_ = run.restored_trees;
    ours_.push_back(end != nullptr ? end->tree
                                   : std::ranges::find_if(std::views::reverse(run.checkpoints), is_in_run)->tree);
    later_ = end != nullptr ? changed_later
                            : "the run was cut off, so these may be later work, and were left; --force restores them";
    store.trees.compare(now, target_.tree, [this](const std::string& path, const Entry& is, const Entry& then) {
      judge({path, is, then});
    });
    // Whatever stays, in any ref or index, may need the objects that the run made.
    if (keeps_objects_ || others.exist()) {
      std::erase_if(steps, [](const Restoration& step) { return step.then.mode == 0 && is_git_object(step.path); });
    }
  }

  OtherWorkTrees others;
  std::vector<Restoration> steps;  // Parents come first.
  std::map<std::string, Strings> remaining;

 private:
  void judge(Restoration step) {
    const Selection& selection = request_.selection;
    const bool is_git = is_git_data(step.path);
    if (!run_.temporary.empty() && step.now.name == run_.temporary) {
      steps.push_back(std::move(step));
      return;
    }
    const bool is_wanted = selection.includes(step.path, step.now.is_directory() != step.then.is_directory());
    const std::string reason = is_wanted ? objection_to(step) : "";
    if (is_wanted && reason.empty() && !is_pointless(step)) {
      add(std::move(step));
      return;
    }
    if (step.now.mode == 0 && step.then.has_tree()) unmade_.insert(step.path);
    if (step.now.mode != 0 && !step.now.has_tree()) blocked_.insert(step.path);
    keeps_objects_ |= is_git && !is_pointless(step) &&
                      !(is_wanted && (is_git_object(step.path) || step.path.ends_with("/FETCH_HEAD")));
    const bool is_told_by_its_files = step.now.has_tree() && step.then.mode == 0 && reason == later_;
    if (!reason.empty() && !is_told_by_its_files && !is_git_object(step.path))
      remaining[reason].push_back(step.path + (step.now.is_directory() || step.then.is_directory() ? "/" : ""));
  }

  // With the directories that it needs.
  void add(Restoration step) {
    Strings missing;
    for (std::string above = sys::parent_path(step.path); step.then.mode != 0 && above != "." && above != "/";
         above = sys::parent_path(above)) {
      if (blocked_.contains(above)) {
        remaining["a file that was left is in the way of"].push_back(step.path);
        return;
      }
      if (unmade_.contains(above)) missing.push_back(above);
    }
    for (const auto& path : std::views::reverse(missing)) {
      unmade_.erase(path);
      steps.push_back({path, {}, store_.trees.find(target_.tree, path)});
    }
    steps.push_back(std::move(step));
  }

  // A socket needs its server, and a lock would only stop git.
  static bool is_pointless(const Restoration& step) {
    const mode_t mode = step.then.mode;
    return S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode) ||
           (S_ISREG(mode) && is_git_data(step.path) && step.path.ends_with(".lock"));
  }

  std::string objection_to(const Restoration& step) {
    const auto& [path, now, then] = step;
    const Selection& selection = request_.selection;
    // Unless it went along with its folder.
    if (const std::string* hidden = hidden_.covering(path);
        hidden != nullptr &&
        (sys::parent_path(*hidden) == "." || store_.trees.find(now_, sys::parent_path(*hidden)).is_directory()) &&
        !selection.named.contains(path) && !selection.named.contains(*hidden))
      return "hidden from the run, so left; name it to restore it";
    if (then.gap != Gap::none)
      return sys::format("not restored, since the checkpoint left out what is {}", describe(then.gap));
    if (now.gap != Gap::none &&
        !(request_.forces && (then.mode != 0 || now.gap == Gap::too_large || selection.named.contains(path)))) {
      return sys::format("left, since no checkpoint can keep what is {}; to lose it, name it with --force",
                         describe(now.gap));
    }
    if (!target_.is_reviewed && then.mode != 0 && is_planted(step))
      return "protected, and from while the command ran, so left; name it to restore it";
    if (selection.asked_at != 0 && selection.accepted.contains(path) && now.modified > selection.asked_at)
      return "changed while you were choosing, so left";
    if (request_.forces) return "";
    if (now.mode != 0 && others.own(path)) return "another worktree's, so left; --force restores that too";
    return is_live_ || is_ours(step) ? "" : later_;
  }

  bool is_planted(const Restoration& step) {
    const auto will_exist = [&](const std::string& path) { return store_.trees.find(target_.tree, path).mode != 0; };
    const auto is_protected = [&](const std::string& path) { return run_.setting.guards_path(path, true, will_exist); };
    const bool is_setuid = S_ISREG(step.then.mode) && (step.then.mode & (S_ISUID | S_ISGID)) != 0;
    return !step.then.is_directory() && (is_setuid || run_.setting.guards_path(step.path, false, will_exist)) &&
           !step.then.looks_like(store_.trees.find(run_.at(Timeline::start).tree, step.path)) &&
           !request_.selection.has_reviewed(step.path, is_protected);
  }

  // True if the run, or an undo, left it so.
  bool is_ours(const Restoration& step) {
    if (step.now.mode == 0 && (!run_.temporary.empty() || is_git_object(step.path))) return true;
    if (step.now.is_directory() && !run_.temporary.empty()) return true;  // An undo was cut off before it set the mode.
    return sys::contains(run_.restored_parts, step.now.content) ||
           std::ranges::any_of(ours_, [&](const ObjectId& tree) {
             const Entry known = store_.trees.find(tree, step.path);
             return known.looks_like(step.now) ||
                    (step.path.ends_with("/index") &&
                     is_equivalent(step.path, store_.trees.version_of(known), store_.trees.version_of(step.now)));
           });
  }

  Store& store_;
  const Timeline& run_;
  const UndoRequest& request_;
  Checkpoint target_;
  ObjectId now_;
  HiddenFiles hidden_;
  bool is_live_;
  Strings ours_;
  std::string later_;
  std::set<std::string> unmade_;   // Directories that only the checkpoint has, and that were not asked for.
  std::set<std::string> blocked_;  // Files that stay.
  bool keeps_objects_ = false;
};

class Restorer {
 public:
  Restorer(Store& store, const Timeline& run, UndoPlan& plan, Undone& result)
      : store_(store),
        run_(run),
        plan_(plan),
        result_(result),
        lander_(run.setting.project, run.temporary, plan.steps.size()) {}

  void restore(bool forces) {
    std::vector<Restoration>& steps = plan_.steps;
    std::erase_if(steps, [this](const Restoration& step) { return !is_possible(step); });
    // Git's objects are the first to come and the last to go, so that no ref ever names a missing one.
    const auto is_in_objects = [](const Restoration& step) {
      return is_git_data(step.path) && (step.path + "/").find("/objects/") != std::string::npos;
    };
    for (const auto& step : std::views::reverse(steps)) {
      if (!is_in_objects(step) || step.then.mode != 0) clear(step);
    }
    for (const bool is_first : {true, false}) {
      for (const auto& step : steps) {
        if (step.then.mode != 0 && (step.then.is_directory() || is_in_objects(step)) == is_first) put(step);
      }
    }
    for (const auto& step : std::views::reverse(steps)) {
      if (is_in_objects(step) && step.then.mode == 0) clear(step);
    }
    for (const auto& branch : forces ? Strings{} : plan_.others.keep_branches(lander_))
      result_.remaining["another worktree's, so left; --force restores that too"].push_back(branch);
    lander_.sync();
  }

 private:
  bool is_possible(const Restoration& step) {
    const sys::Stat status = sys::try_lstat(run_.setting.host_of(step.path)).value_or(sys::Stat{});
    if (step.now.name == run_.temporary) return status.st_mode != 0;
    const bool is_as_saved = step.now.mode == 0
                                 ? status.st_mode == 0 || plan::marks_absence(status.st_mode)
                                 : !S_ISREG(step.now.mode) || (status.st_ino == step.now.inode &&
                                                               sys::nanoseconds(status.st_mtim) == step.now.modified);
    const bool is_intact = !S_ISREG(step.then.mode) || store_.objects.is_intact(step.then.content);
    if (!is_intact) ::unlink(store_.objects.path_of(step.then.content).c_str());
    if (!is_intact) store_.set_cached(Store::Cache::checkpoint, "");
    if (!is_as_saved || !is_intact) {
      result_
          .remaining[is_intact ? "changed just now, so left; run the undo again"
                               : "not restored, since the stored copy is damaged"]
          .push_back(step.path);
    }
    return is_as_saved && is_intact;
  }

  void clear(const Restoration& step) {
    if (step.now.mode == 0 ||
        (step.then.mode != 0 && step.now.is_directory() == step.then.is_directory() && step.now.gap == Gap::none))
      return;
    if (step.now.gap != Gap::none) {
      const std::string path = run_.setting.host_of(step.path);
      sys::remove_tree(sys::base_name(path), sys::open_exact(sys::parent_path(path), O_PATH | O_DIRECTORY).get());
    } else if (!lander_.remove(step.path, step.now.is_directory())) {
      occupied_.insert(step.path);
    }
    if (step.then.mode == 0 && !step.now.is_directory() && step.now.name != run_.temporary) count(step);
  }

  void put(const Restoration& step) {
    if (occupied_.contains(step.path)) {
      result_.remaining["a file that was left is in the way of"].push_back(step.path);
      return;
    }
    // Not its old time, which would make build tools take their outputs for current.
    lander_.put(step.path, store_.trees.version_of(step.then), false);
    if (!step.then.is_directory()) count(step);
  }

  void count(const Restoration& step) {
    is_git_data(step.path) ? static_cast<void>(result_.has_git_data = true) : static_cast<void>(++result_.files);
  }

  Store& store_;
  const Timeline& run_;
  UndoPlan& plan_;
  Undone& result_;
  Lander lander_;
  std::set<std::string> occupied_;
};

void check_named(Store& store, const Timeline& run, const UndoRequest& request, const ObjectId& now) {
  for (const auto& path : request.selection.named) {
    if (store.trees.find(now, path).mode == 0 && store.trees.find(run.at(request.label).tree, path).mode == 0) {
      throw sys::Error(
          sys::format("neither the project nor the checkpoint has {}; `hutch diff --stat {}` lists what changed", path,
                      sys::shell_word(run.name)));
    }
  }
}

}  // namespace

Differences preview_undo(const sys::Path& state_directory, Timeline& run, const UndoRequest& request) {
  Store store(state_directory, run.setting.project);
  const ObjectId now = take_snapshot(store, present_of(store, run)).tree;
  check_named(store, run, request, now);
  Differences found;
  for (const auto& [path, is, then] : UndoPlan(store, run, request, now).steps) {
    Difference one{path, store.trees.version_of(is), store.trees.version_of(then)};
    if (one.before.is_file() || one.after.is_file()) found.push_back(std::move(one));
  }
  return found;
}

Undone undo(const sys::Path& state_directory, Timeline& run, const UndoRequest& request) {
  const sys::Fd lock = lock_records(run.directory);
  run.load();
  const Checkpoint target = run.at(request.label);
  Store store(state_directory, run.setting.project);
  sys::make_directories(run.setting.project, 0777);
  const ObjectId now = take_snapshot(store, present_of(store, run)).tree;
  check_named(store, run, request, now);
  UndoPlan plan(store, run, request, now);
  Undone result{.remaining = std::move(plan.remaining)};
  for (auto& step : plan.steps) {
    if (const auto part = request.selection.in_part.find(step.path); part != request.selection.in_part.end()) {
      step.then.content = store.objects.add_bytes(part->second);
      run.restored_parts.push_back(step.then.content);
    }
  }
  if (!plan.steps.empty()) {
    result.saved_as = run.next_label("undo");
    if (!sys::contains(run.restored_trees, target.tree)) run.restored_trees.push_back(target.tree);
    if (run.temporary.empty()) run.temporary = "." + plan::generate_name("hutch-undo");
    const Checkpoint* end = run.find(Timeline::end);
    add_checkpoint(store, run,
                   {.label = result.saved_as, .tree = now, .is_reviewed = end != nullptr && end->is_reviewed});
    // From here on, the store has the only copy of what is replaced.
    sys::must("save the checkpoint", ::syncfs, lock.get());
    std::set<std::string> paths;
    for (const auto& step : plan.steps) paths.insert(step.path);
    const Sweeper sweeper(lock.get(), [&] { remove_temporaries(run.setting.project, run.temporary, paths); });
    remove_temporaries(run.setting.project, run.temporary, paths);
    Restorer(store, run, plan, result).restore(request.forces);
  }
  if (!std::exchange(run.temporary, "").empty()) with_spare_room(store.directory, [&] { run.save(); });
  return result;
}

}  // namespace hutch::history
