
#include <algorithm>

#include "policy/planning.h"
#include "policy/quantities.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/glob.h"
#include "sys/path.h"

namespace hutch::policy {
namespace {

// A hide or protect entry, with its directory resolved.
struct Entry {
  Setting setting;
  Resolved directory;
  std::string name;
  bool is_glob = false;

  [[nodiscard]] std::string path() const { return sys::normal_path(sys::join_path(directory.path, name)); }
  [[nodiscard]] std::string pattern() const {
    return is_glob ? sys::join_path(sys::escape_glob(directory.path), name) : sys::escape_glob(path());
  }
};

std::vector<Entry> entries_of(Planning& planning, const std::vector<Setting>& settings) {
  std::vector<Entry> entries;
  for (const auto& setting : settings) {
    auto path = planning.absolute(setting);
    if (!path) continue;
    while (path->size() > 1 && path->ends_with('/')) path->pop_back();
    Entry entry{.setting = setting,
                .directory = planning.resolver.resolve(sys::parent_path(*path)),
                .name = sys::base_name(*path)};
    if (!entry.directory.exists() && !setting.key.empty() && sys::has_glob(sys::parent_path(setting.value))) {
      refuse_value(setting, "a path with wildcards only in its last component");
    }
    // A flag may name a file such as [id].tsx. A profile's pattern stays one, whatever files a command has made.
    entry.is_glob =
        !setting.key.empty() && sys::has_glob(entry.name) &&
        !(setting.from_flag && entry.name.find_first_of("*?") == std::string::npos && sys::try_lstat(entry.path()));
    entries.push_back(std::move(entry));
  }
  return entries;
}

// What unhide or unprotect entries lift from the profiles.
class Lifted {
 public:
  explicit Lifted(const std::vector<Entry>& entries) {
    for (const auto& entry : entries) patterns.push_back(entry.pattern());
  }

  [[nodiscard]] bool lifts(const Setting& setting, const std::string& path) const {
    return !setting.from_flag && sys::is_within_any_glob(path, patterns);
  }

  Strings patterns;
};

// Calls `act` on what each entry names, and pins the links on the way there.
template <class Act>
void for_each_match(Planning& planning, const Entry& entry, const Lifted& lifted, std::string_view verb, Act act) {
  const bool listable =
      entry.is_glob && (entry.directory.locked_out || planning.layout.shows_host(entry.directory.path));
  for (const auto& path : listable        ? sys::expand_glob(entry.pattern())
                          : entry.is_glob ? Strings{}
                                          : Strings{entry.path()}) {
    if (lifted.lifts(entry.setting, path)) continue;
    Resolved target = planning.resolver.resolve(path);
    if (target.locked_out && planning.layout.shows_host(target.path)) {
      throw sys::Error("cannot " + std::string(verb) + " " + path +
                       ": one of your directories on the way can't be searched; give it back its x permission");
    }
    target.links.insert(target.links.end(), entry.directory.links.begin(), entry.directory.links.end());
    for (const auto& link : target.links) planning.layout.pin(link.path, entry.setting.origin);
    if (target.exists()) {
      act(target);
    } else if (!entry.setting.key.empty()) {
      planning.skip_or_refuse(entry.setting, verb, path, sys::describe_errno(target.error));
    }
  }
}

void hide_checked(Planning& planning, const Resolved& target, const std::string& origin, bool even_if_absent) {
  const protocol::Plan& plan = planning.plan;
  for (const auto& needed : {plan.process.directory, plan.process.wrapper, plan.process.killer}) {
    if (!needed.empty() && sys::is_within(planning.resolver.resolve(needed).path, target.path)) {
      throw sys::Error("cannot hide " + planning.caller.shown(target.path) + " (from " + origin + "): the run needs " +
                       needed + ", which is in it; move that, or hide less");
    }
  }
  planning.layout.hide(target.path, target.mode, origin, even_if_absent);
}

void hide_own_files(Planning& planning) {
  const Caller& caller = planning.caller;
  for (const auto& path : {caller.runtime_directory, caller.state_directory, caller.profile_directory}) {
    Resolved directory = planning.resolver.resolve(path);
    for (const auto& link : directory.links) planning.layout.pin(link.path, "hutch itself");
    if (!directory.exists()) {
      // Left absent, it could be made from inside, or appear later in plain view.
      const bool matters = planning.layout.can_write_host(directory.path) || path != caller.profile_directory;
      if (!matters || !planning.layout.shows_host(directory.path)) continue;
      planning.plan.host_directories.push_back(directory.path);
      directory.mode = S_IFDIR;
    }
    hide_checked(planning, directory, "hutch itself", false);
  }
  for (const auto& secret : planning.secret_files)
    hide_checked(planning, planning.resolver.resolve(secret.path), secret.origin, false);
}

void hide_entries(Planning& planning) {
  const Lifted lifted(entries_of(planning, planning.policy.list("files.unhide")));
  for (const auto& entry : entries_of(planning, planning.policy.list("files.hide"))) {
    for_each_match(planning, entry, lifted, "hide", [&](const Resolved& target) {
      hide_checked(planning, target, entry.setting.origin, true);
      planning.hidden_paths.push_back(target.path);
    });
  }
}

void protect_entries(Planning& planning) {
  const Lifted lifted(entries_of(planning, planning.policy.list("files.unprotect")));
  planning.plan.unguarded = lifted.patterns;
  std::vector<Setting> settings = planning.policy.list("files.protect");
  settings.insert(settings.end(), planning.git_paths.begin(), planning.git_paths.end());
  Layout& layout = planning.layout;
  for (const auto& entry : entries_of(planning, settings)) {
    const auto is_guarded = [&](const std::string& path) {
      return layout.can_write_host(path) || layout.is_drafted(path);
    };
    if (is_guarded(entry.path()) && !lifted.lifts(entry.setting, entry.path()))
      planning.plan.guards.push_back({.pattern = entry.pattern()});
    for_each_match(planning, entry, lifted, "protect", [&](const Resolved& target) {
      if (!target.links.empty() && is_guarded(target.path))
        planning.plan.guards.push_back({.pattern = sys::escape_glob(target.path)});
      // In a draft, a profile's protections are enforced by `hutch apply`.
      if (entry.setting.from_flag || !layout.is_drafted(target.path)) layout.protect(target.path, entry.setting.origin);
    });
  }
}

}  // namespace

void plan_protections(Planning& planning) {
  hide_own_files(planning);
  hide_entries(planning);
  protect_entries(planning);
  for (const auto& file : planning.trusted) {
    if (planning.layout.is_drafted(file.path)) {
      planning.plan.guards.push_back({.pattern = sys::escape_glob(file.path)});
    } else {
      planning.layout.protect(file.path, file.origin);
    }
  }
  if (!planning.plan.guards.empty() && planning.plan.project_mode != "draft") {
    planning.note_unenforced(
        "new-protected-paths",
        "a protected path or nested repository that the command creates can take effect on the host until the run ends",
        "--draft");
  }
}

}  // namespace hutch::policy
