#include "mounts/lost_work.h"

#include <dirent.h>

#include <algorithm>

#include "hazards/table.h"
#include "sys/copy.h"
#include "sys/error.h"
#include "sys/glob.h"
#include "sys/walk.h"

namespace hutch::mounts {
namespace {

// What programs keep for themselves, relative to the home, and make again when it is gone.
constexpr auto usual_scratch = std::to_array<std::string_view>({"**/*[Cc]ache*",
                                                                ".*history",
                                                                ".*hst",
                                                                ".viminfo",
                                                                ".wget-hsts",
                                                                ".zcompdump*",
                                                                ".sudo_as_admin_successful",
                                                                ".rnd",
                                                                ".pki",
                                                                ".dbus",
                                                                ".ssh/known_hosts*",
                                                                ".npm",
                                                                ".node-gyp",
                                                                ".yarn",
                                                                ".bun",
                                                                ".deno",
                                                                ".cargo",
                                                                ".rustup",
                                                                "go/pkg",
                                                                ".m2",
                                                                ".gradle",
                                                                ".java",
                                                                ".gem",
                                                                ".bundle",
                                                                ".nuget",
                                                                ".dotnet",
                                                                ".cmake",
                                                                ".docker",
                                                                ".gnupg",
                                                                ".config/go",
                                                                ".config/chromium",
                                                                ".config/configstore",
                                                                ".config/procps",
                                                                ".config/mimeapps.list",
                                                                ".local/share/applications",
                                                                ".local/state",
                                                                ".local/share/pki",
                                                                ".local/share/pnpm",
                                                                ".local/share/containers",
                                                                ".local/share/fish",
                                                                ".local/share/mise",
                                                                ".local/share/virtualenv"});

// Among the temporary files of programs, what is meant for a person.
bool is_document(const std::string& name) {
  const size_t dot = name.rfind('.');
  return dot != std::string::npos &&
         sys::is_one_of(name.substr(dot), {".md", ".html", ".pdf", ".csv", ".patch", ".diff"});
}

std::vector<sys::DirectoryEntry> entries_of(int directory) try {
  return sys::list_directory(".", directory);
} catch (const sys::Error&) {
  return {};
}

}  // namespace

LostWork::LostWork(const plan::Plan& plan, int root) : plan_(&plan) {
  for (const auto& unkept : plan.unkept)
    directories_.push_back(sys::try_open_exact(sys::relative_path(unkept.directory, "/"), O_PATH | O_DIRECTORY, root));
}

bool LostWork::is_given(const sys::Path& path) const {
  return std::ranges::any_of(plan_->view.steps,
                             [&](const auto& step) { return step.target == path && !step.creates; }) ||
         std::ranges::count(plan_->imports, path, &plan::Import::target) > 0;
}

bool LostWork::leads_to_given(const sys::Path& path) const {
  const auto is_below = [&](const auto& given) { return given.target.is_within(path); };
  return std::ranges::any_of(plan_->view.steps, is_below) || std::ranges::any_of(plan_->imports, is_below);
}

bool LostWork::is_scratch(const sys::Path& path) const {
  const auto matches = [&](std::string_view pattern) {
    return sys::matches_glob(pattern, sys::relative_path(path, plan_->home));
  };
  return sys::is_within_any_glob(path, plan_->scratch) ||
         (path.is_within(plan_->home) && std::ranges::any_of(usual_scratch, matches));
}

bool LostWork::holds_work(int parent, const sys::Path& path) {
  bool has_work = false;
  const auto visit = [&](const sys::Found& found) {
    if (has_work || entries_left_ == 0 || is_scratch(sys::Path(found.path))) return false;
    --entries_left_;
    has_work = found.is_too_deep || (S_ISREG(found.status.st_mode) && found.status.st_size > 0);
    return true;
  };
  sys::Walker{.visit = visit, .miss = [](const std::string&, bool) {}}.walk(parent, path.name(), path);
  return has_work;
}

void LostWork::search(int directory, const sys::Path& path, bool only_work_trees) {
  for (const auto& entry : entries_of(directory)) {
    const sys::Path below = path / entry.name;
    if (is_given(below) || is_scratch(below) ||
        (only_work_trees && !is_document(entry.name) && !sys::try_lstat(entry.name + "/.git", directory)))
      continue;
    // These are shared by many programs, and state on one would be too much.
    const bool is_shared =
        below == plan_->home / ".config" || below == plan_->home / ".local" || below == plan_->home / ".local/share";
    if (entry.type == DT_DIR && (is_shared || leads_to_given(below))) {
      search(sys::try_open_exact(entry.name, O_PATH | O_DIRECTORY, directory).get(), below, false);
    } else if (holds_work(directory, below)) {
      lost_.emplace_back(below, entry.type == DT_DIR ? below : path);
    }
  }
}

bool LostWork::save(const sys::Path& path, const sys::Path& keep) try {
  size_t top = 0;
  for (size_t i = 0; i < directories_.size(); ++i) {
    const sys::Path& directory = plan_->unkept[i].directory;
    if (path.is_within(directory) &&
        (!path.is_within(plan_->unkept[top].directory) || directory.is_within(plan_->unkept[top].directory)))
      top = i;
  }
  const sys::Fd parent = sys::open_exact(sys::relative_path(path.parent(), plan_->unkept[top].directory),
                                         O_PATH | O_DIRECTORY, 0, directories_[top].get());
  const auto is_dependency = [](const std::string& inner) {
    return hazards::holds_dependencies(sys::base_name(inner));
  };
  uint64_t bytes = 0;
  const auto measure = [&](const sys::Found& found) {
    bytes += (found.status.st_blocks + 8) * 512;
    return !is_dependency(found.name);
  };
  sys::Walker{.visit = measure}.walk(parent.get(), path.name(), ".");
  if (bytes > bytes_left_) return false;
  bytes_left_ -= bytes;
  std::string place = keep.text() + path.text();
  sys::make_directories(sys::parent_path(place));
  while (sys::try_lstat(place)) place += "~";
  sys::copy_tree(parent.get(), path.name(), AT_FDCWD, place, {.skips = is_dependency});
  return true;
} catch (const sys::Error&) {
  return false;
}

std::string LostWork::review(const plan::Plan& latest, plan::Report& report, const sys::Path& keep) {
  constexpr size_t most_named = 5;
  constexpr size_t most_reported = 100;
  plan_ = &latest;
  for (size_t i = 0; i < directories_.size(); ++i) {
    if (directories_[i]) search(directories_[i].get(), plan_->unkept[i].directory, plan_->unkept[i].only_work_trees);
  }
  Strings unsaved;
  for (const auto& [path, holder] : lost_) {
    if (!keep.empty() && !save(path, keep)) unsaved.push_back(sys::shell_path(path, plan_->home));
  }
  directories_.clear();
  Strings names;
  Strings flags;
  for (const auto& [path, holder] : lost_) {
    if (report.lost.size() < most_reported) report.lost.push_back(path);
    if (names.size() == most_named) continue;
    names.push_back(sys::shell_path(path, plan_->home));
    if (const std::string flag = "--state " + sys::shell_path(holder, plan_->home); !sys::contains(flags, flag))
      flags.push_back(flag);
  }
  if (names.empty()) return "";
  const bool is_one = lost_.size() == 1;
  if (lost_.size() > names.size()) names.push_back(sys::format("{} more", lost_.size() - names.size()));
  if (!keep.empty() && unsaved.size() < lost_.size()) {
    return sys::format("{} {} outside the project, and {} now below {}{}", sys::join(names, ", "),
                       is_one ? "was" : "were", is_one ? "is" : "are", sys::shell_word(keep),
                       unsaved.empty() ? "" : "; too large or unreadable, and gone: " + sys::listed(unsaved));
  }
  return sys::format("{} {} outside the project, and went with the sandbox; to keep {} next time: {}",
                     sys::join(names, ", "), is_one ? "was" : "were", is_one ? "it" : "them", sys::join(flags, " "));
}

}  // namespace hutch::mounts
