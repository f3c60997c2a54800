#include "supervisor/grants/saved.h"

#include <algorithm>

#include "config/profile_edit.h"
#include "config/project_profile.h"
#include "supervisor/grants/worktrees.h"
#include "supervisor/registry/identity.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

using config::Setting;

sys::Fd lock_saved_profiles(const config::Caller& caller) {
  const sys::Path folder = config::project_profile_path(caller, {}).parent();
  sys::make_directories(folder);
  return sys::lock_directory(folder);
}

}  // namespace

Saved::Saved(const config::Caller& caller, const sys::FileTree& files, const sys::Path& project)
    : caller_(caller), state_(files.resolve(caller.state_directory).path), owners_{project} {
  const WorktreeClaim claim = find_worktree_claim(caller, files, project);
  if (claim.is_proven && claim.repository != project) {
    owners_.insert(owners_.begin(), claim.repository);
  } else {
    unproven_ = claim.repository;
  }
}

bool Saved::has_profile(const sys::Path& owner) const {
  return sys::try_lstat(config::project_profile_path(caller_, owner)) &&
         (owner.empty() || !is_another_project(state_, owner));
}

sys::Paths Saved::files() const {
  sys::Paths files;
  for (const auto& owner : owners_) {
    if (has_profile(owner)) files.push_back(config::project_profile_path(caller_, owner));
  }
  return files;
}

sys::Path Saved::main_file() const { return config::project_profile_path(caller_, owners_.front()); }

Strings Saved::warnings(const sys::Paths& loaded) const {
  if (unproven_.empty() || !has_profile(unproven_)) return {};
  const sys::Path file = config::project_profile_path(caller_, unproven_);
  if (std::ranges::count(loaded, file) > 0) return {};
  return {sys::format(
      "this worktree doesn't get the grants saved for {}, since someone else could have written its .git file; if you "
      "made it: hutch grant --save -p {}",
      caller_.shown(unproven_), caller_.pasted(file))};
}

config::ProfileText Saved::read(const sys::Path& owner) const {
  const sys::Path path = config::project_profile_path(caller_, owner);
  const std::string heading = sys::format("# What `hutch grant --save` keeps for {}. --no-saved leaves it out.\n",
                                          owner.empty() ? "all projects" : sys::printable(caller_.shown(owner)));
  // It may be a link into the user's dotfiles.
  return {.name = caller_.shown(path),
          .file = sys::Path(sys::real_path(path).value_or(path)),
          .text = has_profile(owner) ? sys::read_file(path) : heading};
}

config::ProfileText Saved::with(const std::vector<Setting>& settings) const {
  config::ProfileText profile = read(owners_.front());
  for (const auto& setting : settings) {
    // A variable is passed or set, never both.
    for (const auto& old : config::settings_in(profile)) {
      if (old.key != setting.key && config::is_same_setting(old, setting, owners_.back(), caller_))
        profile.text = config::without_setting(profile, old);
    }
    profile.text = config::with_setting(profile, setting);
  }
  return profile;
}

void Saved::check(const std::vector<Setting>& settings) const { static_cast<void>(with(settings)); }

Strings Saved::add(const std::vector<Setting>& settings) const {
  const sys::Path& owner = owners_.front();
  if (!owner.empty()) start_clean_if_another(caller_, owner);
  const sys::Fd lock = lock_saved_profiles(caller_);
  const config::ProfileText profile = with(settings);
  if (!owner.empty()) record_identity(state_, owner);
  sys::make_directories(profile.file.parent());
  sys::replace_file(profile.file, profile.text);
  Strings notes{sys::format("for later runs in {}, saved in {}", owner.empty() ? "all projects" : caller_.shown(owner),
                            profile.name)};
  for (const auto& own : owners_.size() > 1 ? config::settings_in(read(owners_.back())) : std::vector<Setting>{}) {
    const auto is_beaten = [&](const Setting& one) {
      return one.key == own.key && one.entry == own.entry && one.server == own.server && one.value != own.value;
    };
    if (config::option_for(own.key).type != config::Option::Type::list && std::ranges::any_of(settings, is_beaten)) {
      notes.push_back(sys::format("this worktree's own {} wins here; it is in {}", config::option_text(own),
                                  read(owners_.back()).name));
    }
  }
  return notes;
}

void Saved::refuse_unsaved(const Setting& setting) const {
  const std::string option = config::option_text(setting);
  const bool is_for_all = owners_.front().empty();
  for (const auto& saved : is_for_all ? std::vector<Setting>{} : config::settings_in(read({}))) {
    if (config::is_same_setting(saved, setting, owners_.back(), caller_))
      throw sys::Error(sys::format("{} is saved for all projects; add --all-projects", option));
  }
  Strings options;
  for (const auto& owner : owners_) {
    for (const auto& saved : config::settings_in(read(owner))) options.push_back(config::option_text(saved));
  }
  std::erase(options, "");
  throw sys::Error(sys::format("{} is not saved for {}; {}", option, is_for_all ? "all projects" : "this project",
                               options.empty() ? "nothing is" : "these are: " + sys::join(options, " ")));
}

Strings Saved::remove(const std::vector<Setting>& settings) const {
  const sys::Fd lock = lock_saved_profiles(caller_);
  const sys::Path here = owners_.back().empty() ? caller_.directory : owners_.back();
  std::vector<config::ProfileText> changed;
  std::vector<Setting> unsaved = settings;
  for (const auto& owner : owners_) {
    config::ProfileText profile = read(owner);
    const std::string before = profile.text;
    for (const auto& saved : config::settings_in(profile)) {
      // Earlier releases saved a path in the project by its whole name.
      const auto is_it = [&](const Setting& one) {
        return config::is_same_setting(one, saved, here, caller_) ||
               (!owner.empty() && config::is_same_setting(one, saved, owner, caller_));
      };
      if (std::ranges::any_of(settings, is_it)) profile.text = config::without_setting(profile, saved);
      std::erase_if(unsaved, is_it);
    }
    if (profile.text != before) changed.push_back(std::move(profile));
  }
  if (!unsaved.empty()) refuse_unsaved(unsaved.front());
  Strings notes;
  for (const auto& profile : changed) {
    sys::replace_file(profile.file, profile.text);
    notes.push_back("taken out of " + profile.name);
  }
  for (const auto& saved : owners_.front().empty() ? std::vector<Setting>{} : config::settings_in(read({}))) {
    if (std::ranges::any_of(settings,
                            [&](const Setting& one) { return config::is_same_setting(one, saved, here, caller_); }))
      notes.push_back(config::option_text(saved) + " is still saved for all projects; --all-projects takes that back");
  }
  return notes;
}

}  // namespace hutch::supervisor
