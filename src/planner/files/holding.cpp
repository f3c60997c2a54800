#include "planner/files/holding.h"

#include <algorithm>

#include "plan/state_paths.h"
#include "planner/files/survey.h"

namespace hutch::planner {

HoldPlanner::HoldPlanner(const Site& site, const Layout& layout, const Path& git_directory, Notes& notes)
    : site_(site), layout_(layout), notes_(notes) {
  if (!layout.can_write_host(site.project)) return;
  // A linked worktree's hooks are outside it.
  Path root = site.project;
  while (!git_directory.empty() && !git_directory.is_within(root)) root = root.parent();
  holding.root = root.is_root() ? site.project : root;
  const Path list = plan::project_state_directory(site.state_directory, site.project) / "held";
  if (site.files.check_access(list, R_OK) != 0) return;
  for (const auto& entry : site.files.list(list)) {
    earlier_.emplace_back(site.files.inspect(list / entry.name).target,
                          plan::drafts_directory(site.state_directory) / entry.name / "upper");
  }
  holding.starts_empty = earlier_.empty();
}

bool HoldPlanner::can_hold(const Path& path) const {
  return !holding.root.empty() && path.is_within(holding.root) && !site_.project.is_within(path) &&
         layout_.can_write_host(path);
}

// Every launch pays for the copy, and a file that is missing from it would look deleted.
std::string HoldPlanner::objection_to(const Path& path, const sys::Paths& lifted, int depth) {
  constexpr size_t most_entries = 2000;
  constexpr uint64_t most_bytes = 32 * sys::mebibyte;
  constexpr int most_levels = 32;
  if (std::ranges::count(lifted, path) > 0) return "";
  const sys::Node& node = site_.files.inspect(path);
  bytes_ += node.size;
  if (++entries_ > most_entries || bytes_ > most_bytes || depth > most_levels)
    return sys::format("it is over {} files or {} MiB", most_entries, most_bytes / sys::mebibyte);
  const int needed = S_ISDIR(node.mode) ? R_OK | X_OK : R_OK;
  const bool is_own = node.owner == site_.caller.uid && (node.mode & (needed << 6)) == static_cast<mode_t>(needed << 6);
  if (node.error == 0 && !is_own && !S_ISLNK(node.mode) && site_.files.check_access(path, needed) != 0)
    return sys::format("you can't read {}", site_.caller.shown(path));
  if (!S_ISDIR(node.mode)) return "";
  for (const auto& entry : site_.files.list(path)) {
    if (entry.name.ends_with(".sample") && path.name() == "hooks") continue;
    if (std::string objection = objection_to(path / entry.name, lifted, depth + 1); !objection.empty())
      return objection;
  }
  return "";
}

bool HoldPlanner::hold(const Resolved& target, const Origin& origin, const sys::Paths& lifted, bool is_loose) {
  if (!can_hold(target.path) || !(target.is_file() || target.is_directory())) {
    if (origin.is_flag() && layout_.can_write_host(target.path)) {
      notes_.add_danger(sys::format(
          "{} is read-only inside, since {} takes only files and folders below the project; for all of it, use --draft",
          site_.caller.shown(target.path), origin.text));
    }
    return false;
  }
  entries_ = 0;
  bytes_ = 0;
  if (const std::string objection = objection_to(target.path, lifted, 0); !objection.empty()) {
    notes_.hints.push_back(sys::format("{} is read-only inside, since {}; to write it: --unprotect {}",
                                       site_.caller.shown(target.path), objection, site_.caller.pasted(target.path)));
    if (origin.is_flag()) notes_.add_danger(notes_.hints.back());
    return false;
  }
  // Another run's placeholder, which must stay until this one has ended too.
  if (plan::marks_absence(target.mode)) holding.placeholders.push_back({target.path, target.mode & S_IFMT});
  holding.starts_empty &= target.is_directory() && entries_ == 1;
  add(target.path, target.mode, origin, lifted, is_loose || (target.is_file() && plan::marks_absence(target.mode)));
  return true;
}

bool HoldPlanner::hold_if_waiting(const Path& path, const Origin& origin, const sys::Paths& lifted) {
  const auto mode_waiting_in = [&](const auto& draft) -> mode_t {
    const auto& [root, upper] = draft;
    if (!path.is_within(root) || !can_hold(path) || site_.files.check_access(path.parent(), W_OK) != 0) return 0;
    const Resolved waiting = site_.files.resolve(path.moved(root, upper));
    return waiting.exists() && waiting.links.empty() && (waiting.is_file() || waiting.is_directory()) ? waiting.mode
                                                                                                      : 0;
  };
  const auto draft = std::ranges::find_if(earlier_, [&](const auto& one) { return mode_waiting_in(one) != 0; });
  if (draft == earlier_.end()) return false;
  const mode_t mode = mode_waiting_in(*draft);
  holding.placeholders.push_back({path, mode & S_IFMT});
  add(path, mode, origin, lifted, true);
  return true;
}

void HoldPlanner::hold_in_advance(const Path& path, const Origin& origin, const sys::Paths& lifted) {
  if (!can_hold(path) || site_.files.check_access(path.parent(), W_OK) != 0) return;
  holding.placeholders.push_back({path});
  add(path, S_IFDIR, origin, lifted, false);
}

sys::Paths HoldPlanner::waiting_hazards() const {
  sys::Paths found;
  for (const auto& [root, upper] : earlier_) {
    Listings listings(site_);
    for (const auto& path : survey(site_, listings, upper).hazards) found.push_back(path.moved(upper, root));
  }
  return found;
}

void HoldPlanner::add(const Path& path, mode_t type, const Origin& origin, const sys::Paths& lifted, bool is_loose) {
  held.push_back({.path = path, .type = type & S_IFMT, .origin = origin, .is_loose = is_loose});
  for (const auto& inner : lifted) {
    if (!inner.is_within(path) || inner == path || !S_ISDIR(type)) continue;
    const Resolved target = site_.files.resolve(inner);
    const bool is_absent =
        target.error == ENOENT && inner.parent() == path && site_.files.check_access(path, W_OK) != EACCES;
    if (!target.links.empty() || !(is_absent || (target.exists() && (target.is_file() || target.is_directory()))))
      continue;
    if (is_absent || (target.is_directory() && plan::marks_absence(target.mode)))
      holding.placeholders.push_back({inner});
    excepted.push_back({inner, 0, Origin::hutch("unprotected")});
  }
}

plan::Holding HoldPlanner::finish(plan::Holding holding, const Layout& layout) {
  std::map<Path, plan::Placeholder> needed;
  for (const auto& one : holding.placeholders) {
    const MountStep& step = layout.cover(one.path);
    if (step.target == one.path && !step.read_only) needed.emplace(one.path, one);
  }
  holding.placeholders.clear();
  for (const auto& [path, one] : needed) holding.placeholders.push_back(one);
  return holding;
}

}  // namespace hutch::planner
