#include "changes/land/apply.h"

#include <algorithm>
#include <set>

#include "changes/land/carry.h"
#include "changes/land/databases.h"
#include "changes/review/diff.h"
#include "changes/review/interview.h"
#include "changes/sources/draft_history.h"
#include "changes/sources/layers.h"
#include "changes/sources/migration.h"
#include "changes/sources/run.h"
#include "plan/names.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

// A live draft's refs and index are copied at a moment when git has paused.
Overlay read_overlay(ContentStore& store, const Draft& draft) {
  for (int tries = 0; tries < 100; ++tries) {
    Overlay overlay(store, draft);
    if (!draft.is_live || overlay.freeze_git()) return overlay;
    ::usleep(10'000);
  }
  throw sys::Error("git keeps changing the draft's repository; apply again when it is done");
}

ChangeSet select(const Draft& draft, const Overlay& overlay, ChangeSet changes, const Selection& selection) {
  if (selection.is_whole()) return changes;
  Databases databases({draft.host(), overlay.side()});
  std::set<std::string> groups;
  for (const auto& change : changes) {
    if (selection.includes(change.path)) groups.insert(databases.group_of(change));
  }
  groups.erase("");
  std::erase_if(changes, [&](const Change& change) {
    const bool is_on_the_way = change.after.is_directory() && !change.before.is_directory() &&
                               selection.leads_on(change.path) && !selection.declined.contains(change.path);
    return !is_on_the_way &&
           !selection.includes(change.path, change.before.is_directory() || change.after.is_directory()) &&
           (groups.empty() || !groups.contains(databases.group_of(change)));
  });
  return changes;
}

// What the draft's later changes are compared with. Their bytes are kept only where a merge could use them.
Entry as_base(ContentStore& store, const Scope& scope, const std::string& path, Entry entry) {
  const bool is_of_use = entry.size <= ContentStore::most_merged_bytes && !is_git_object(path) &&
                         (scope.is_git_data(path) || path.find("node_modules/") == std::string::npos);
  try {
    if (is_of_use) return store.add(entry);
  } catch (const sys::Error& error) {
    if (!is_full_disk(error.code()) && error.code() != ENOENT) throw;
  }
  if (!entry.file.empty()) entry.gap = Gap::too_large;
  entry.file.clear();
  return entry;
}

// A checkpoint of the project doesn't have these.
Strings tops_outside(const Draft& draft, const ChangeSet& steps) {
  Strings tops;
  for (const auto& step : steps) {
    const auto holds_it = [&](const std::string& top) { return sys::is_within(step.path, top); };
    if (step.path.starts_with('/') && !draft.is_git_data(step.path) &&
        !(step.before.is_directory() && step.after.is_directory()) && std::ranges::none_of(tops, holds_it))
      tops.push_back(step.path);
  }
  return tops;
}

class Applier {
 public:
  Applier(const Workbench& bench, const Asker& asker, const ipc::ApplyDraft& request)
      : bench_(bench), store_(bench.store), asker_(asker), request_(request) {}

  ipc::DraftLanded run() {
    Draft seen(store_.state_directory, request_.name, Draft::Access::read);
    open_draft(store_, seen);
    Selection selection(seen, request_.paths);
    selection.spares_protected = request_.spares_protected;
    if (request_.asking == ipc::Say::each_file && !choose(seen, selection)) return {.was_declined = true};
    const sys::Fd turn = take_turn(store_);
    Draft draft(store_.state_directory, request_.name, seen.is_held ? Draft::Access::write : Draft::Access::share);
    open_draft(store_, draft, !seen.is_held);
    const Overlay overlay = read_overlay(store_, draft);
    ChangeSet changes = overlay.pending();
    check_named(draft, selection, overlay);
    const size_t pending = changes.size();
    const auto count_refs = [&] {
      return std::ranges::count_if(changes, [&](const Change& change) {
        return draft.is_git_data(change.path) && change.path.find("/refs/heads/") != std::string::npos;
      });
    };
    const auto refs = count_refs();
    changes = select(draft, overlay, std::move(changes), selection);
    const bool leaves_commits = count_refs() < refs;
    ipc::DraftLanded own = vet(draft, overlay, selection, changes);
    const bool is_all = changes.size() == pending;
    Carried carried =
        carry_over(bench_, draft, overlay, std::move(changes), {draft.host(), selection, request_.merging});
    ipc::DraftLanded& report = carried.report;
    report.project = draft.project;
    report.refusals.insert(report.refusals.begin(), own.refusals.begin(), own.refusals.end());
    report.notes.insert(report.notes.begin(), own.notes.begin(), own.notes.end());
    if (leaves_commits) {
      report.notes.push_back(
          sys::format("the draft's commits have not landed; to land them with the rest: hutch apply {}",
                      sys::shell_word(draft.name)));
    }
    if (const std::string own_work = draft.stack().own_work(); !own_work.empty()) {
      report.notes.push_back(sys::format("the draft's {} don't land; it keeps them until: hutch discard {}", own_work,
                                         sys::shell_word(draft.name)));
    }
    carried.is_whole &= is_all && !draft.is_live;
    if (report.refusals.empty() && request_.asking == ipc::Say::only_showing)
      summarize_steps(bench_, asker_, carried.landing.files);
    if (report.refusals.empty() && request_.asking != ipc::Say::only_showing && pending > 0)
      land_all(draft, overlay, carried);
    sys::remove_tree(draft.directory + "/incoming");
    return std::move(report);
  }

 private:
  bool choose(const Draft& draft, Selection& selection) {
    selection.asked_at = sys::now_nanoseconds();
    const Overlay overlay(store_, draft);
    Strings notes;
    return choose_from(
        bench_, asker_,
        review_of_draft(store_, draft, overlay, pending_differences(overlay), selection, draft.is_held, notes), "apply",
        selection);
  }

  // Takes out what may not land, whatever the host has done.
  static ipc::DraftLanded vet(const Draft& draft, const Overlay& overlay, const Selection& selection,
                              ChangeSet& changes) {
    ipc::DraftLanded report;
    std::erase_if(changes, [&](const Change& change) {
      if (change.after.gap == Gap::too_deep) {
        report.notes.push_back(
            sys::format("{:.60}... is nested too deeply to land; it stays in {}", change.path, draft.upper()));
        return true;
      }
      const std::string objection = objection_to(draft, overlay, change, selection);
      if (!objection.empty()) report.refusals.push_back(sys::format("cannot land {}: {}", change.path, objection));
      return !objection.empty();
    });
    return report;
  }

  void land_all(Draft& draft, const Overlay& overlay, Carried& carried) {
    ipc::DraftLanded& report = carried.report;
    Landing& landing = carried.landing;
    if (!landing.is_empty()) {
      landing.kept = sys::format("{}/replaced/{}", draft.directory, plan::generate_name("apply"));
      landing.may_take_files = carried.is_whole && !draft.is_held;
      Timeline undoable(store_.runs() + "/" + name_of_apply(draft.name));
      undoable.scope = draft;
      undoable.applied_draft = draft.name;
      for (const auto& step : landing.files) {
        std::string folder = step.before.is_directory() ? step.path : sys::parent_path(step.path);
        while (undoable.touched.insert(folder).second) folder = sys::parent_path(folder);
      }
      undoable.settings = tops_outside(draft, landing.files);
      sys::Fd lock;
      const bool can_be_undone = try_checkpoint(report, [&] { begin_run(store_, undoable, lock, {}); });
      const Landed landed = land(store_, draft, landing);
      if (can_be_undone) try_checkpoint(report, [&] { end_run(store_, undoable, true); });
      if (landed.has_kept) report.replaced = landing.kept;
      for (const auto& [reason, paths] : landed.left)
        report.notes.push_back(sys::format("{}: {}", reason, sys::listed(paths, 50)));
      for (const auto& path : landed.left_paths) carried.settled.erase(path);
      report.is_incomplete |= !landed.left.empty();
      carried.is_whole &= landed.left.empty();
      landing = {};
    }
    if (!carried.settled.empty()) settle(draft, overlay, carried);
  }

  static bool try_checkpoint(ipc::DraftLanded& report, const std::function<void()>& take) try {
    take();
    return true;
  } catch (const sys::Error& error) {
    report.notes.push_back(sys::format("this apply can't be undone: {}", error.what()));
    return false;
  }

  void settle(Draft& draft, const Overlay& overlay, const Carried& carried) {
    draft.is_applied = carried.is_whole;
    if (carried.is_whole) {
      // Its next run starts from the project as it is then.
      draft.tree = draft.bases = "";
      draft.layers = draft.superseded = {};
      draft.replace_files([](const std::string&) {}, "applied");
      return;
    }
    sys::remove_tree(draft.directory + "/applied");
    sys::make_directories(draft.directory + "/applied");
    sys::replace_file(draft.directory + "/applied/draft.json", draft.record_text(), false);
    Entries bases = overlay.bases;
    for (const auto& path : carried.settled) {
      bases[path] =
          as_base(store_, draft, path, carried.in_part.contains(path) ? carried.in_part.at(path) : overlay.at(path));
    }
    draft.set_bases(store_, bases);
    draft.save();
  }

  const Workbench& bench_;
  ContentStore& store_;
  const Asker& asker_;
  const ipc::ApplyDraft& request_;
};

}  // namespace

ipc::DraftLanded apply_draft(const Workbench& bench, const Asker& asker, const ipc::ApplyDraft& request) try {
  return Applier(bench, asker, request).run();
} catch (const sys::Error& error) {
  if (error.code() == 0 || error.code() == EAGAIN) throw;
  throw sys::Error(sys::format("{}; nothing is lost: mend that, and apply again", error.what()), error.code());
}

ipc::DraftLanded rebase_draft(const Workbench& bench, const ipc::RebaseDraft& request) {
  ContentStore& store = bench.store;
  const sys::Fd turn = take_turn(store);
  Draft draft(store.state_directory, request.name, Draft::Access::write);
  const sys::Fd lock = lock_records(draft.directory);
  open_draft(store, draft, true);
  if (draft.is_held) {
    throw sys::Error(sys::format("the draft {} only holds protected files; `hutch apply --merge` joins them with yours",
                                 draft.name));
  }
  Draft next(store.state_directory, request.name, Draft::Access::read);
  next.load();
  const Strings lacking = freeze_project(store, next);
  const Overlay overlay(store, draft);
  const Side frozen = [&](const std::string& path) { return frozen_entry(store, next, next.tree, path); };
  const Selection all;
  Carried carried = carry_over(bench, draft, overlay, overlay.pending(), {frozen, all, request.merging, true});
  ipc::DraftLanded& report = carried.report;
  if (report.refusals.empty()) {
    const std::string saved_as = save_draft(store, draft, "rebase");
    ChangeSet& steps = carried.landing.files;
    for (ChangeSet* more : {&carried.landing.objects, &carried.landing.git_state})
      std::ranges::move(*more, std::back_inserter(steps));
    sort_by_path(steps);
    next.replace_files([&](const std::string& folder) {
      LayerWriter writer(store, next, folder, frozen);
      for (const auto& [path, before, after] : steps) {
        // A folder that has files of the host's stays.
        const bool stays =
            before.is_directory() && !after.exists() &&
            std::ranges::any_of(sys::list_directory(next.host_of(path)), [&, &path = path](const auto& inner) {
              return !overlay.base(path + "/" + inner.name).exists();
            });
        if (after != before && !stays && (after.exists() || before.exists()))
          writer.put(path, after, !after.file.empty());
      }
    });
    report.notes.insert(report.notes.end(), lacking.begin(), lacking.end());
    if (draft.stack().exists()) {
      report.notes.emplace_back(
          "its root and its container store are as they were; a new draft starts from the project's");
    }
    report.notes.push_back(
        sys::format("to take that back: hutch undo {} --to {}", sys::shell_word(draft.name), saved_as));
  }
  sys::remove_tree(draft.directory + "/incoming");
  return std::move(report);
}

std::string unapply_draft(ContentStore& store, const Timeline& apply) {
  const std::string& name = apply.applied_draft;
  std::string other_way =
      sys::format("to have its changes in a draft again: hutch fork {} NEW", sys::shell_word(apply.name));
  if (!has_draft(store.state_directory, name) || !apply.name.ends_with(".apply")) return other_way;
  Draft draft(store.state_directory, name, Draft::Access::share);
  open_draft(store, draft, true);
  const std::string earlier = draft.directory + "/applied";
  const auto record = sys::try_read_file(earlier + "/draft.json", SIZE_MAX);
  Draft before(store.state_directory, name, Draft::Access::read);
  if (record) before.load_text(*record);
  const bool was_emptied = sys::try_lstat(earlier + "/upper").has_value();
  if (!record || (was_emptied ? !draft.is_applied || draft.is_live : before.tree != draft.tree)) return other_way;
  if (was_emptied) {
    before.replace_files([&](const std::string& folder) {
      for (const char* part : {"/upper", "/git-upper", "/outside"})
        ::rename((earlier + part).c_str(), (folder + part).c_str());
    });
  } else {
    draft.bases = before.bases;
    draft.save();
  }
  sys::remove_tree(earlier);
  return sys::format("the draft {} has its changes again", name);
}

}  // namespace hutch::changes
