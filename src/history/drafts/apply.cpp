#include "history/drafts/apply.h"

#include <algorithm>
#include <cstdio>
#include <thread>

#include "history/drafts/git_landing.h"
#include "history/drafts/landing.h"
#include "history/drafts/merge.h"
#include "history/drafts/validate.h"
#include "plan/names.h"

namespace hutch::history {
namespace {

using Merging = ApplyRequest::Merging;

class Applier {
 public:
  Applier(Draft& draft, const ApplyRequest& request)
      : draft_(draft), request_(request), selection_(request.selection) {}

  Applied run(int turn) {
    read_changes();
    check_named(draft_, selection_, changes_);
    std::vector<const Change*> selected;
    for (const auto& change : changes_) {
      if (is_selected(change)) selected.push_back(&change);
    }
    const GitLanding git(draft_, bases_, bench_, selected);
    for (const Change* change : selected) judge(*change, git.fate_of(*change));
    if (!result_.refusals.empty()) return std::move(result_);
    result_.notes.insert(result_.notes.end(), git.notes.begin(), git.notes.end());
    if (!landings_.empty()) {
      open_journal(git.ref_files());
      const Sweeper sweeper(turn, [this] { remove_leftovers(draft_); });
      result_.replaced = keep_replaced(draft_, landings_);
      Lander lander(draft_.project, draft_.temporary, landings_.size());
      if (draft_.is_live) lander.write_aside({draft_.directory, draft_.host_of(".git")});
      land(draft_, landings_, lander, tick_);
      git.write_refs(lander);
      lander.sync();
    }
    landings_ = {};
    changes_ = {};
    close_journal();
    return std::move(result_);
  }

 private:
  // A live draft's refs and index are copied at a moment when git has paused, and its objects listed after that.
  void read_changes() {
    const auto stamps_of = [](const Changes& changes) {
      std::map<std::string, int64_t> stamps;
      for (const auto& change : changes) {
        if (is_git_data(change.path) && !is_git_object(change.path) && change.involves_a_file())
          stamps[change.path] = sys::nanoseconds(change.drafted.value_or(sys::Stat{}).st_ctim);
      }
      return stamps;
    };
    changes_ = bases_.pending();
    for (int tries = 0; draft_.is_live && !stamps_of(changes_).empty(); ++tries) {
      if (tries == 100)
        throw sys::Error("git keeps changing the draft's repository; apply again when it is done, or name other paths");
      const auto stamps = stamps_of(changes_);
      const bool is_copied = freeze(stamps);
      std::this_thread::sleep_for(Milliseconds(20));
      changes_ = bases_.pending();
      if (is_copied && stamps_of(changes_) == stamps) break;
    }
  }

  bool freeze(const std::map<std::string, int64_t>& stamps) try {
    frozen_.clear();
    for (const auto& change : changes_) {
      const auto copy =
          stamps.contains(change.path) && change.drafted ? bases_.copy_of(change.in_draft(draft_)) : std::nullopt;
      if (copy) frozen_[change.path] = bases_.version_of(*copy);
    }
    return true;
  } catch (const sys::Error& error) {
    if (error.code() != ENOENT) throw;
    return false;
  }

  [[nodiscard]] bool is_selected(const Change& change) const {
    if (change.draft_is_directory() && !change.host_is_directory() && selection_.leads_on(change.path) &&
        !selection_.declined.contains(change.path))
      return true;
    return selection_.includes(change.path, change.host_is_directory() || change.draft_is_directory());
  }

  void judge(const Change& change, GitLanding::Fate fate) {
    if (change.is_too_deep) {
      result_.notes.push_back(
          sys::format("{}... is nested too deeply to land; it stays in {}", change.path.substr(0, 60), draft_.upper()));
      return;
    }
    Landing landing{.change = &change};
    if (fate == GitLanding::Fate::stays_out) {
      landing.leaves_host = true;
    } else if (const std::string objection = objection_to(draft_, change, selection_); !objection.empty()) {
      refuse(change, objection);
      return;
    } else if (const auto part = selection_.in_part.find(change.path);
               part != selection_.in_part.end() && change.drafted) {
      landing.instead = stored_text(change.drafted->st_mode, part->second);
      landing.is_partial = true;
    } else if (const auto frozen = frozen_.find(change.path); frozen != frozen_.end()) {
      landing.instead = frozen->second;
    }
    if (fate == GitLanding::Fate::ordinary && is_in_conflict(draft_, change) && !resolve(landing)) return;
    result_.files +=
        change.involves_a_file() && !landing.leaves_host && (draft_.holds() || !is_git_data(change.path)) ? 1 : 0;
    landings_.push_back(std::move(landing));
  }

  // False if it has refused.
  bool resolve(Landing& landing) {
    const Change& change = *landing.change;
    if (request_.merging == Merging::none) {
      result_.could_merge = true;
      refuse(change, changed_on_host);
      return false;
    }
    if (!change.involves_a_file()) {
      // What is in it is judged file by file, and it is removed only if it ends up empty.
      landing.leaves_host = change.host && change.drafted;
      return true;
    }
    const Version drafted = landing.instead.value_or(change.in_draft(draft_));
    Merged merged = merge(bench_, bases_.of(change), change.on_host(draft_), drafted);
    using enum Merged::Outcome;
    if (merged.outcome == impossible || (merged.outcome == has_markers && request_.merging != Merging::with_markers)) {
      refuse(change, merged.outcome == impossible
                         ? sys::format("{}, and can't be merged: {}", changed_on_host, merged.text)
                         : "the host and the draft changed the same lines; --markers lands both");
      return false;
    }
    landing.leaves_host = merged.outcome == hosts_stays;
    if (landing.leaves_host) return true;
    landing.next_base = bases_.copy_of(drafted);
    landing.instead = stored_text(merged.mode, merged.text);
    landing.is_merged = true;
    ++result_.merged;
    if (merged.outcome == has_markers) result_.with_markers.push_back(change.path);
    return true;
  }

  Version stored_text(mode_t mode, const std::string& text) {
    Objects objects = draft_.objects();
    return {mode, static_cast<int64_t>(text.size()), objects.path_of(objects.add_bytes(text))};
  }

  void refuse(const Change& change, const std::string& reason) {
    result_.refusals.push_back(sys::format("cannot land {}: {}", change.path, reason));
  }

  void open_journal(const Strings& ref_files) {
    for (auto& landing : landings_) {
      if (landing.leaves_host) continue;
      const std::string& path = *draft_.applying.insert(landing.change->path).first;
      if (landing.is_partial && !landing.is_merged) landing.next_base = bases_.copy_of(*landing.instead);
      if (!landing.is_partial && !landing.is_merged) continue;
      draft_.identities.at(path).merged = sys::base_name(landing.instead->file);
      draft_.identities.at(path).next_base = landing.next_base;
    }
    // So that a temporary file beside one of them is found.
    for (const auto& file : ref_files) draft_.applying.insert(sys::parent_path(file) + "/.ref");
    std::set<std::string> parents;
    for (const auto& path : draft_.applying) parents.insert(sys::parent_path(path));
    for (const auto& path : parents) note_parent(path);
    draft_.temporary = "." + plan::generate_name("hutch-apply");
    draft_.save();
  }

  // Landing will change its times, which must not look like the host's doing.
  void note_parent(const std::string& path) {
    const Identity now = Identity::of(sys::try_lstat(draft_.host_of(path)));
    if (!S_ISDIR(now.mode) || path == "." || path == draft_.git_directory) return;
    const auto known = draft_.identities.find(path);
    const bool is_untouched = known == draft_.identities.end()
                                  ? now.changed <= draft_.began
                                  : !known->second.in_conflict && known->second.changed == now.changed;
    if (!is_untouched) return;
    draft_.identities.try_emplace(path, now);
    draft_.applying.insert(path);
  }

  // Afterwards the host's side of what landed is our own work, and no conflict.
  void close_journal() {
    const Changes remaining = bases_.pending();
    const auto is_no_change = [](const Change& change) {
      return change.replaces_directory && change.host->st_mode == change.drafted->st_mode;
    };
    if (!draft_.is_live && std::ranges::all_of(remaining, is_no_change)) {
      start_afresh();
      return;
    }
    std::set<std::string> unfinished;  // By an earlier apply, of other paths.
    for (const auto& change : remaining) {
      if (change.involves_a_file() && draft_.applying.erase(change.path) > 0) unfinished.insert(change.path);
    }
    for (const auto& path : draft_.applying) {
      Identity& identity = draft_.identities[path];
      const bool is_fresh =
          identity.is_fresh || (draft_.is_live && identity.mode == 0 && sys::try_lstat(draft_.upper_of(path)));
      identity = Identity::of(sys::try_lstat(draft_.host_of(path)));
      identity.is_fresh = is_fresh;
    }
    draft_.applying = std::move(unfinished);
    if (!draft_.holds()) bases_.keep();
    draft_.save();
  }

  // Nothing differs, so the draft goes on from the project as it is now.
  void start_afresh() {
    const std::string landed = draft_.directory + "/landed";
    for (const auto& layer : {draft_.git_upper(), draft_.upper()}) {
      if (!sys::try_lstat(layer)) continue;
      sys::remove_tree(landed);
      sys::must("empty the draft", ::rename, layer.c_str(), landed.c_str());
    }
    draft_.identities.clear();
    draft_.applying.clear();
    draft_.began = sys::now_nanoseconds();
    draft_.save();
    for (const auto& spent : {landed, draft_.objects().directory(), draft_.directory + "/start"})
      sys::remove_tree(spent);
  }

  Draft& draft_;
  const ApplyRequest& request_;
  const Selection& selection_;
  int64_t tick_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  Bases bases_{draft_};
  Workbench bench_{draft_.project};
  Changes changes_;
  std::map<std::string, Version> frozen_;
  std::vector<Landing> landings_;
  Applied result_;
};

}  // namespace

void remove_leftovers(const Draft& draft) { remove_temporaries(draft.project, draft.temporary, draft.applying); }

Applied apply(Draft& draft, const ApplyRequest& request) {
  // One lock for all drafts, since projects can lie inside one another.
  const sys::Fd turn = sys::lock_directory(sys::parent_path(draft.directory));
  remove_leftovers(draft);
  return Applier(draft, request).run(turn.get());
}

}  // namespace hutch::history
