#include "planner/files/protections.h"

#include <algorithm>
#include <set>

#include "hazards/table.h"
#include "plan/state_paths.h"
#include "planner/files/holding.h"
#include "planner/files/selection.h"
#include "planner/files/stored_files.h"
#include "settings/secret_files.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::planner {
namespace {

class ProtectionPlanner {
 public:
  ProtectionPlanner(const Site& site, const Layout& layout, const std::vector<plan::Import>& imports,
                    const AlsoProtected& also, Notes& notes)
      : site_(site),
        layout_(layout),
        files_(site.files, layout, imports),
        also_(also),
        notes_(notes),
        ignored_(site.readings->readers.ignored_directories(site.project)),
        holds_(site, layout, also.git_directory, notes) {}

  void hide_own_files() {
    const config::Caller& caller = site_.caller;
    for (const auto& path : {caller.runtime_directory, caller.state_directory, caller.profile_directory}) {
      Resolved directory = site_.files.resolve(path);
      pin_links(directory, Origin::hutch());
      if (!directory.exists()) {
        // Left absent, it could be made from inside, or appear later in plain view.
        const bool matters = layout_.can_write_host(directory.path) || path != caller.profile_directory;
        if (!matters || !layout_.shows_host(directory.path)) continue;
        result.own_directories.push_back(directory.path);
        directory.mode = S_IFDIR;
      }
      if (!layout_.store_of(directory.path) || !layout_.mounts_within(directory.path).empty())
        hide(directory, Origin::hutch(), false);
    }
  }

  void hide_entries(const Policy& policy) {
    const PathSelection selection(policy.files.hide, policy.files.unhide, site_, files_, notes_);
    for (const auto& entry : selection.entries) {
      for (const auto& target : targets_of(entry, selection, "hide")) {
        hide(target, entry.origin, true);
        result.hidden.push_back(target.path);
      }
    }
    note_idle_lifts(selection.lifts, selection.entries, "nothing hides it");
  }

  void protect_entries(const Policy& policy) {
    const PathSelection selection(policy.files.protect, policy.files.unprotect, site_, files_, notes_);
    result.unguarded = selection.lifted_patterns;
    const Origin git = Origin::hutch("git protection");
    std::vector<PathEntry> entries = selection.entries;
    for (const auto& path : also_.git_paths) entries.push_back(PathEntry::literal(path, git, files_));
    for (const auto& entry : entries) {
      guard(entry, selection, false);
      for (const auto& target : targets_of(entry, selection, "protect")) protect(target, entry);
    }

    std::vector<PathEntry> to_hold = PathSelection(policy.files.hold, {}, site_, files_, notes_).entries;
    for (const auto& path : also_.git_programs) to_hold.push_back(PathEntry::literal(path, git, files_));
    for (const auto& work_tree : also_.hooked_work_trees) {
      if (work_tree == site_.project && policy.files.holds_settings) continue;
      for (const auto& hazard : hazards::hook_manager_hazards())
        to_hold.push_back(PathEntry::of(work_tree, std::string(hazard.name), git, files_));
    }
    sys::Paths lifted;
    for (const auto& lift : selection.lifts) {
      // A flag doesn't say whether a path that is still to come will be a folder.
      if (!lift.is_glob && (!lift.origin.is_flag() || files_.exists(lift.path()))) lifted.push_back(lift.path());
    }
    for (const auto& entry : to_hold) hold(entry, selection, entry.origin.is_flag() ? sys::Paths{} : lifted);
    if (policy.files.holds_settings) hold_hazards(*policy.files.holds_settings, selection, lifted);
    result.restrictions.held = std::move(holds_.held);
    result.restrictions.excepted = std::move(holds_.excepted);
    result.holding = std::move(holds_.holding);

    entries.insert(entries.end(), to_hold.begin(), to_hold.end());
    const auto lifts_hazard = [&](const PathEntry& lift) {
      const auto is_lifted = [&](const Path& path) { return sys::is_within_any_glob(path, {lift.pattern()}); };
      return policy.files.holds_settings && lift.path().is_within(site_.project) &&
             (std::ranges::any_of(also_.hazards, is_lifted) || lift.is_glob ||
              files_.resolve(lift.path()).is_directory() ||
              hazards::names_hazard(lift.path().parent().name(), lift.path().name(), true) ||
              std::ranges::count(result.restrictions.excepted, lift.path(), &Restrictions::Target::path) > 0);
    };
    std::vector<PathEntry> other_lifts = selection.lifts;
    std::erase_if(other_lifts, lifts_hazard);
    note_idle_lifts(other_lifts, entries, "no profile protects it");
  }

  void protect_trusted_files() {
    for (const auto& [path, origin, is_secret] : also_.trusted) {
      const mode_t type = site_.files.inspect(path).mode;
      if (is_secret) {
        hide({.path = path, .mode = type}, origin, false);
        result.hidden.push_back(path);
      } else if (S_ISLNK(type)) {
        result.restrictions.pinned.push_back({.path = path, .origin = origin});
      } else if (layout_.is_drafted(path)) {
        result.guards.push_back({.pattern = sys::escape_glob(path)});
      } else if (!layout_.store_of(path)) {
        result.restrictions.read_only.push_back({path, type, origin});
      }
    }
  }

  PlannedProtections result;

 private:
  [[nodiscard]] bool is_guarded(const Path& path) const {
    return layout_.can_write_host(path) || layout_.is_drafted(path);
  }
  void guard(const PathEntry& entry, const PathSelection& selection, bool is_held) {
    const bool is_deep = entry.is_glob && entry.rest.find('/') != std::string::npos;
    const Path place = is_deep ? entry.directory.path : entry.path();
    if (is_guarded(place) && !selection.is_lifted(entry.origin, place))
      result.guards.push_back({entry.pattern(), is_held});
  }

  void hold(const PathEntry& entry, const PathSelection& selection, const sys::Paths& lifted) {
    guard(entry, selection, true);
    if (!entry.is_glob && files_.inspect(entry.path()).error == ENOENT &&
        !selection.is_lifted(entry.origin, entry.path()) &&
        holds_.hold_if_waiting(entry.path(), entry.origin, lifted)) {
      pin_links(entry.directory, entry.origin);
      return;
    }
    for (const auto& target : targets_of(entry, selection, "hold")) hold(target, entry.origin, lifted, false);
  }

  void hold(const Resolved& target, const Origin& origin, const sys::Paths& lifted, bool is_loose) {
    if (!target.links.empty() && is_guarded(target.path))
      result.guards.push_back({sys::escape_glob(target.path), true});
    if (!layout_.is_drafted(target.path) && !holds_.hold(target, origin, lifted, is_loose))
      result.restrictions.read_only.push_back({target.path, target.mode, origin});
  }

  // Those at the top can't be removed either, since they may restrict an agent. Elsewhere that would get in the way
  // of `rm -r` and `git mv`.
  void hold_hazards(const Origin& origin, const PathSelection& selection, const sys::Paths& lifted) {
    constexpr size_t most_held = 2000;
    std::set<Path> all(also_.hazards.begin(), also_.hazards.end());
    const sys::Paths waiting = holds_.waiting_hazards();
    all.insert(waiting.begin(), waiting.end());
    std::erase_if(all, [&](const Path& path) { return hazards::is_lifted(path, selection.lifted_patterns); });
    if (all.size() > most_held && layout_.can_write_host(site_.project)) {
      throw sys::Error(
          sys::format("over {} files and folders in the project can make the host run code, such as {}; add "
                      "--unprotect for the folders that you never open, or use --draft",
                      most_held, site_.caller.shown(*all.rbegin())));
    }
    for (const auto& path : all) {
      const Resolved target = files_.resolve(path);
      const bool is_loose = path.parent() != site_.project && target.links.empty();
      if (!target.links.empty() || (!is_loose && target.exists())) {
        hold(PathEntry::literal(path, origin, files_), selection, lifted);
      } else if (target.exists()) {
        hold(target, origin, lifted, true);
      } else if (target.error == ENOENT) {
        holds_.hold_if_waiting(path, origin, lifted);
      }
    }
    for (const auto& path : folders_of_installed_tools()) {
      if (!all.contains(path) && !selection.is_lifted(origin, path)) holds_.hold_in_advance(path, origin, lifted);
    }
  }

  // An editor makes its folder at any time, and nothing else would tell that from the command's work.
  [[nodiscard]] sys::Paths folders_of_installed_tools() const {
    sys::Paths found;
    for (const auto& hazard : hazards::all_hazards()) {
      const auto is_there = [&](const std::string& sign) { return site_.files.exists(site_.home / sign); };
      if (std::ranges::any_of(sys::split(hazard.installed, ' '), is_there))
        found.push_back(site_.project / hazard.name);
    }
    if (found.empty() || !layout_.can_write_host(site_.project)) return {};
    // `git clone` and the tools that start a project want its folder empty.
    const auto is_content = [&](const sys::DirectoryEntry& entry) {
      return entry.name != ".git" && !plan::marks_absence(site_.files.inspect(site_.project / entry.name).mode);
    };
    return std::ranges::any_of(site_.files.list(site_.project), is_content) ? found : sys::Paths{};
  }

  [[nodiscard]] bool has_files(const Path& path) const { return layout_.shows_host(path) || layout_.store_of(path); }

  // True if anything of the host's, or of a state directory, is in view at or below `directory`.
  [[nodiscard]] bool matters(const Path& directory) const {
    return has_files(directory) || std::ranges::any_of(layout_.mounts_within(directory),
                                                       [&](const MountStep* step) { return has_files(step->target); });
  }

  // Behind a directory that the caller, and so the command, could unlock.
  [[nodiscard]] bool is_locked_out(const Resolved& target) const {
    Path last_seen = target.path;
    while (target.error == EACCES && files_.inspect(last_seen).error != 0) last_seen = last_seen.parent();
    return target.error == EACCES && files_.inspect(last_seen).owner == site_.caller.uid;
  }

  // The command can edit .gitignore, so what a walk has found once stays found.
  sys::Paths walk(const PathEntry& entry) {
    const std::string pattern = entry.pattern();
    if (!sys::has_deep_glob(pattern)) return sys::expand_glob(files_, pattern);
    if (!remembered_) {
      const Path list = plan::project_state_directory(site_.state_directory, site_.project) / "deep-matches";
      remembered_.emplace();
      for (const auto& path : sys::split(site_.files.read(list, 64 * sys::mebibyte).value_or(""), '\0'))
        remembered_->emplace(path);
      notes_.unenforced.push_back({"ignored-folders",
                                   "`**` skips the folders that .gitignore names, and the command can edit that file; "
                                   "what it found in an earlier run stays covered",
                                   "name the folder, as in 'FOLDER/**/.env'"});
    }

    const auto prune = [&](const Path& directory) { return !matters(directory) || ignored_(directory); };
    for (const auto& path : sys::expand_glob(files_, pattern, prune)) {
      if (remembered_->insert(path).second) result.deep_matches.push_back(path);
    }
    sys::Paths found;
    std::ranges::copy_if(*remembered_, std::back_inserter(found), [&](const Path& path) {
      return sys::matches_glob(pattern, path) && files_.resolve(path).error != ENOENT;
    });
    return found;
  }

  // What an entry names. The links on the way there are pinned.
  std::vector<Resolved> targets_of(const PathEntry& entry, const PathSelection& selection, std::string_view verb) {
    const sys::Paths paths = !entry.is_glob                  ? sys::Paths{entry.path()}
                             : matters(entry.directory.path) ? walk(entry)
                                                             : sys::Paths{};
    if (paths.empty() && entry.origin.is_flag()) {
      notes_.no_effect(entry.origin, site_.caller.shown(entry.path()),
                       "nothing in view matches it now; check the pattern");
    }
    std::vector<Resolved> targets;
    for (const auto& path : paths) {
      if (selection.is_lifted(entry.origin, path)) continue;
      Resolved target = files_.resolve(path);
      if (is_locked_out(target) && has_files(target.path)) {
        throw sys::Error(sys::format(
            "cannot {} {}: one of your directories on the way can't be searched; give it back its x permission", verb,
            path));
      }
      if (!target.links.empty() && target.exists()) note_if_dangling(path, target);
      target.links.insert(target.links.end(), entry.directory.links.begin(), entry.directory.links.end());
      pin_links(target, entry.origin);
      if (target.exists()) {
        if (entry.origin.is_flag() && !matters(target.path))
          notes_.skipped.push_back({target.path, "the host's is not in view anyway", entry.origin});
        targets.push_back(std::move(target));
      } else if (entry.origin.kind != Origin::Kind::hutch) {
        notes_.skip_or_refuse(entry.origin, verb, site_.caller, path, sys::describe_errno(target.error));
      }
    }
    return targets;
  }

  void note_if_dangling(const Path& link, const Resolved& target) {
    const bool is_private = site_.home.is_within(target.path) ||
                            std::ranges::any_of(sys::split(target.path, '/'), settings::is_credential_store);
    if (is_private || link.parent() != site_.project || !has_files(link) || has_files(target.path)) return;
    notes_.warnings.push_back(sys::format("{} leads to {}, which is not inside; if you made that link, add --ro {}",
                                          link.name(), site_.caller.shown(target.path),
                                          site_.caller.pasted(target.path)));
  }

  void note_idle_lifts(const std::vector<PathEntry>& lifts, const std::vector<PathEntry>& entries,
                       const std::string& reason) {
    for (const auto& lift : lifts) {
      const auto is_met = [&](const PathEntry& entry) {
        return !entry.origin.is_flag() &&
               (sys::is_within_any_glob(entry.path(), {lift.pattern()}) ||
                sys::matches_glob(entry.pattern(), lift.path()) ||
                std::ranges::count(result.restrictions.excepted, lift.path(), &Restrictions::Target::path) > 0 ||
                (entry.is_glob && (lift.is_glob || lift.path().is_within(entry.directory.path)) &&
                 sys::has_deep_glob(entry.pattern())));
      };
      // It also quiets the exit's report of a new repository there.
      const bool is_for_git = sys::contains(sys::split(lift.path(), '/'), ".git");
      const auto is_unmasked = [&](const Path& path) { return sys::is_within_any_glob(path, {lift.pattern()}); };
      if (lift.origin.is_flag() && !is_for_git && std::ranges::none_of(entries, is_met) &&
          std::ranges::none_of(also_.unmasked, is_unmasked)) {
        notes_.no_effect(lift.origin, site_.caller.shown(lift.path()),
                         reason + " by that name; `hutch plan` shows the entries");
      }
    }
  }

  void pin_links(const Resolved& resolved, const Origin& origin) {
    for (const auto& link : resolved.links) result.restrictions.pinned.push_back({.path = link.path, .origin = origin});
  }

  void hide(const Resolved& target, const Origin& origin, bool even_if_absent) {
    for (const auto& needed : also_.needed) {
      if (needed.empty() || !site_.files.resolve(needed).path.is_within(target.path)) continue;
      throw sys::Error(
          sys::format("cannot hide {} (from {}): the run needs {}, which is in it; move that, or hide less",
                      site_.caller.shown(target.path), origin.text, needed));
    }
    result.restrictions.hidden.push_back({target.path, target.mode, origin, even_if_absent});
  }

  void protect(const Resolved& target, const PathEntry& entry) {
    if (!target.links.empty() && is_guarded(target.path))
      result.guards.push_back({.pattern = sys::escape_glob(target.path)});
    // In a draft, a profile's protections are enforced by `hutch apply`.
    if (entry.origin.is_option() || !layout_.is_drafted(target.path))
      result.restrictions.read_only.push_back({target.path, target.mode, entry.origin});
  }

  const Site& site_;
  const Layout& layout_;
  TreeWithState files_;
  const AlsoProtected& also_;
  Notes& notes_;
  sys::Prune ignored_;
  HoldPlanner holds_;
  std::optional<std::set<Path>> remembered_;
};

}  // namespace

PlannedProtections plan_protections(const Policy& policy, const Site& site, const Layout& layout,
                                    const std::vector<plan::Import>& imports, const AlsoProtected& also, Notes& notes) {
  ProtectionPlanner planner(site, layout, imports, also, notes);
  planner.hide_own_files();
  planner.hide_entries(policy);
  planner.protect_entries(policy);
  planner.protect_trusted_files();
  return std::move(planner.result);
}

}  // namespace hutch::planner
