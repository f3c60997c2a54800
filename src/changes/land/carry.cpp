#include "changes/land/carry.h"

#include <algorithm>
#include <map>

#include "changes/land/databases.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

using ipc::Merging;

class FileCarrier {
 public:
  FileCarrier(const Workbench& bench, const Draft& draft, const Overlay& overlay, const CarryOptions& options,
              Merging merging, Carried& result)
      : bench_(bench),
        store_(bench.store),
        draft_(draft),
        overlay_(overlay),
        options_(options),
        merging_(merging),
        result_(result) {}

  // It takes the changes as it goes, so that no second copy of them all is held.
  void carry(ChangeSet changes, const GitLanding* top) {
    std::map<std::string, std::string> moved_from;
    for (const auto& [from, to] : top != nullptr ? top->renamed_by_draft : no_renames_) moved_from[to] = from;
    for (; !changes.empty(); changes.pop_front()) {
      const Change& change = changes.front();
      Change own = change;
      Entry host = options_.host(change.path);
      // A rename on one side takes the other's edits along, as it does in git.
      if (top != nullptr && !host.exists() && top->renamed_by_host.contains(own.path) && change.after.exists()) {
        own.path = top->renamed_by_host.at(own.path);
        host = options_.host(own.path);
      } else if (const auto from = moved_from.find(own.path);
                 from != moved_from.end() && !host.exists() && options_.host(from->second).exists()) {
        const Merged merged = merge(bench_, overlay_.base(from->second), options_.host(from->second), own.after);
        if (merged.outcome != Merged::Outcome::clean) {
          refuse(own.path, changed_on_host);
        } else if (!store_.are_same(merged.entry, own.after)) {
          own.after = store_.add(merged.entry);  // It may be the host's file, which goes before this one is written.
        }
      } else if (top != nullptr && top->renamed_by_draft.contains(own.path) && !own.after.exists()) {
        own.before = host;
      }
      if (const auto part = options_.selection.in_part.find(own.path);
          part != options_.selection.in_part.end() && own.after.exists()) {
        own.after = store_.add_text(part->second, own.after.mode);
        result_.in_part[change.path] = own.after;
        result_.is_whole = false;
      }
      if (carry(own, host)) result_.settled.insert(change.path);
    }
    sort_by_path(result_.landing.files);
  }

 private:
  void refuse(const std::string& path, const std::string& reason) {
    result_.report.refusals.push_back(
        sys::format("cannot {} {}: {}", options_.is_rebase ? "rebase" : "land", path, reason));
  }

  bool refuse_conflict(const std::string& path) {
    result_.report.could_merge = true;
    refuse(path, changed_on_host);
    return false;
  }

  // True if the change is dealt with.
  bool carry(const Change& change, const Entry& host) {
    const auto& [path, before, after] = change;
    if (!is_sound(change)) return false;
    // Git names them by their content, and a lock that it left would only stop the host's.
    if (draft_.is_git_data(path) && after.exists() &&
        ((host.exists() && is_git_object(path)) || path.ends_with(".lock")))
      return true;
    if (are_equivalent(store_, draft_, path, host, after)) return true;
    if (host.is_directory() && !after.is_directory()) check_folder(path);
    const bool is_as_base = host.is_directory() ? before.is_directory() || draft_.is_held
                                                : are_equivalent(store_, draft_, path, host, before);
    if (is_as_base || (after.is_directory() && !host.exists() && !before.exists())) {
      if (!before.exists() && after.exists() && !has_folder_for(path)) return false;
      add(path, host, after);
      return true;
    }
    if (host.is_directory() && after.is_directory()) return true;
    if (merging_ == Merging::none) return refuse_conflict(path);
    if (!change.involves_a_file() && !host.exists()) return true;
    const Merged merged = merge(bench_, before, host, after);
    using enum Merged::Outcome;
    if (merged.outcome == impossible || (merged.outcome == has_markers && merging_ != Merging::with_markers)) {
      refuse(path, merged.outcome == impossible
                       ? sys::format("{}, and can't be merged: {}", changed_on_host, merged.reason)
                       : "the host and the draft changed the same lines; --markers lands both");
      return false;
    }
    if (store_.are_same(merged.entry, host)) return true;
    add(path, host, merged.entry);
    ++result_.report.merged;
    if (merged.outcome == has_markers) result_.report.with_markers.push_back(path);
    return true;
  }

  void add(const std::string& path, const Entry& host, const Entry& after) {
    const Change& step = result_.landing.files.emplace_back(Change{path, host, after});
    if (host.exists() && !host.is_directory() && !after.is_file()) replaced_.insert(path);
    result_.report.files += step.involves_a_file() && (draft_.is_held || !draft_.is_git_data(path)) ? 1 : 0;
  }

  // The host may have put something else in the place of a folder above it.
  bool has_folder_for(const std::string& path) {
    for (std::string above = sys::parent_path(path); above != "." && above != "/" && !replaced_.contains(above);
         above = sys::parent_path(above)) {
      const Entry there = options_.host(above);
      if (there.is_directory()) break;
      if (!there.exists()) continue;
      refuse(above, changed_on_host);
      return false;
    }
    return true;
  }

  // For one that the draft has removed.
  void check_folder(const std::string& path) {
    for (const auto& entry : sys::list_directory(draft_.host_of(path))) {
      const std::string inner = path + "/" + entry.name;
      if (overlay_.base(inner).exists() || entry.name == "__pycache__") continue;
      if (merging_ == Merging::none) refuse_conflict(inner);
      if (merging_ != Merging::none)
        result_.report.notes.push_back(sys::format("the host has added {}, so its folder stays", inner));
    }
  }

  // No merge can join two databases, and a journal is of use only beside its own.
  bool is_sound(const Change& change) {
    const std::string group = draft_.is_git_data(change.path) ? "" : databases_.group_of(change);
    if (group.empty()) return true;
    const auto [known, is_new] = sound_groups_.try_emplace(group, true);
    if (!is_new) return known->second && is_as_base(change.path, group, known->second);
    const Strings members = Databases::members_of(group);
    const char* reason = !options_.is_rebase && Databases::is_open(draft_.host_of(group))
                             ? "a program on the host has that database open; stop it first"
                         : draft_.is_live && std::any_of(members.begin() + 1, members.end(),
                                                         [&](const auto& path) { return overlay_.at(path).exists(); })
                             ? "that database is open in the draft; apply once it is closed, or name other paths"
                             : nullptr;
    if (reason != nullptr) {
      refuse(group, reason);
      return known->second = false;
    }
    return std::ranges::all_of(members, [&](const auto& path) { return is_as_base(path, group, known->second); }) &&
           is_as_base(change.path, group, known->second);
  }

  bool is_as_base(const std::string& path, const std::string& group, bool& is_sound) {
    const Entry host = options_.host(path);
    if (path.ends_with("-shm") || host.is_directory() || store_.are_same(host, overlay_.base(path)) ||
        store_.are_same(host, overlay_.at(path)))
      return true;
    refuse(
        group,
        "that database changed on the host since the draft began, and can't be merged; apply the other paths by name");
    return is_sound = false;
  }

  const Workbench& bench_;
  ContentStore& store_;
  const Draft& draft_;
  const Overlay& overlay_;
  const CarryOptions& options_;
  Merging merging_;
  Carried& result_;
  Databases databases_{{options_.host, overlay_.side(), overlay_.base_side()}};
  std::map<std::string, bool> sound_groups_;
  std::set<std::string> replaced_;
  std::map<std::string, std::string> no_renames_;
};

class Carrier {
 public:
  Carrier(const Workbench& bench, const Draft& draft, const Overlay& overlay, ChangeSet changes,
          const CarryOptions& options)
      : bench_(bench),
        draft_(draft),
        overlay_(overlay),
        options_(options),
        files_(std::move(changes)),
        context_{.bench = bench,
                 .scope = draft,
                 .draft = draft.name,
                 .base = overlay.base_side(),
                 .drafted = overlay.side(),
                 .host = options.host,
                 .objects_of = [&](const std::string& directory) { return objects_of(bench.store, draft, directory); },
                 .scratch = draft.directory + "/incoming",
                 .is_rebase = options.is_rebase} {
    if (!draft.is_held) repositories_ = take_repositories(bench.store, draft, files_, context_.base);
  }

  Carried run() {
    std::vector<GitLanding> git = plan_git(false);
    const auto any = [&](bool GitLanding::* flag) { return std::ranges::count(git, true, flag) > 0; };
    const bool takes_markers = options_.merging == Merging::with_markers;
    const bool has_uncommitted = has_uncommitted_files(git);
    Carried result;
    if (!any(&GitLanding::leaves_checkout) || takes_markers) {
      const Merging merging =
          any(&GitLanding::is_replayed) ? std::max(options_.merging, Merging::clean) : options_.merging;
      const auto top = std::ranges::find_if(repositories_, [&](const auto& one) {
        return one.place.common == ".git" || one.place.common == draft_.git_directory;
      });
      FileCarrier(bench_, draft_, overlay_, options_, merging, result)
          .carry(std::move(files_), top == repositories_.end() ? nullptr : &git[top - repositories_.begin()]);
      if (result.report.refusals.empty() || !any(&GitLanding::is_replayed) || options_.is_rebase)
        return with_git(std::move(result), git, true);
    }
    if (options_.is_rebase) {
      result.report.refusals.emplace_back(
          "the draft's commits conflict with the project's; --markers puts them on a branch, and their changes in the "
          "files");
      return result;
    }
    Carried waiting{.report = {.notes = std::move(result.report.refusals)}, .is_whole = false};
    git = plan_git(true);
    waiting = with_git(std::move(waiting), git, false);
    waiting.report.is_incomplete = any(&GitLanding::is_diverted) || has_uncommitted;
    const char* why =
        any(&GitLanding::is_diverted)
            ? "they don't fit on what you have; merge that branch, or resolve it in the draft: hutch rebase"
            : "you have another branch checked out; to land the files on this one: hutch apply";
    waiting.report.notes.push_back(
        sys::format("no file was touched, since {} --markers {}", why, sys::shell_word(draft_.name)));
    return waiting;
  }

 private:
  [[nodiscard]] bool has_uncommitted_files(const std::vector<GitLanding>& git) const {
    std::set<std::string> committed;
    for (const auto& one : git) committed.insert(one.committed.begin(), one.committed.end());
    return std::ranges::any_of(files_, [&](const Change& change) {
      return change.involves_a_file() && !draft_.is_git_data(change.path) && !committed.contains(change.path);
    });
  }

  std::vector<GitLanding> plan_git(bool leaves_checkout) {
    std::vector<GitLanding> all;
    for (const auto& repository : repositories_) all.push_back(plan_git_landing(context_, repository, leaves_checkout));
    return all;
  }

  Carried with_git(Carried result, std::vector<GitLanding>& git, bool settles) {
    for (size_t i = 0; i < git.size(); ++i) {
      const RepositoryChanges& repository = repositories_[i];
      if (!git[i].refusal.empty())
        result.report.refusals.push_back(sys::format("cannot land {}: {}", repository.place.common, git[i].refusal));
      std::ranges::move(git[i].objects, std::back_inserter(result.landing.objects));
      std::ranges::move(git[i].state, std::back_inserter(result.landing.git_state));
      std::ranges::move(git[i].notes, std::back_inserter(result.report.notes));
      for (const auto& change : settles ? repository.changes : no_changes_) result.settled.insert(change.path);
    }
    sort_by_path(result.landing.git_state);
    return result;
  }

  const Workbench& bench_;
  const Draft& draft_;
  const Overlay& overlay_;
  const CarryOptions& options_;
  ChangeSet files_;
  DraftedRepository context_;
  std::vector<RepositoryChanges> repositories_;
  ChangeSet no_changes_;
};

}  // namespace

Carried carry_over(const Workbench& bench, const Draft& draft, const Overlay& overlay, ChangeSet changes,
                   const CarryOptions& options) {
  return Carrier(bench, draft, overlay, std::move(changes), options).run();
}

Strings objects_of(const ContentStore& store, const Draft& draft, const std::string& git_directory) {
  Strings folders{draft.upper_of(git_directory + "/objects")};
  for (const auto& layer : draft.layers)
    folders.push_back(draft.place_in(store.layers() + "/" + layer, git_directory + "/objects"));
  return folders;
}

}  // namespace hutch::changes
