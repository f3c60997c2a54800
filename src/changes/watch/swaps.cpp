#include "changes/watch/swaps.h"

#include <algorithm>
#include <cstdio>

#include "git/config_merge.h"
#include "sys/error.h"
#include "sys/files.h"

namespace hutch::changes {
namespace {

using plan::Purpose;

std::string swap_words(const sys::Path& path) {
  return sys::format("something took the place of the protected path {} during the run", path);
}

// The host's git replaces its config at each change.
bool gains_live_keys(const std::string& before, const std::string& after) {
  const git::Values now = git::values_of(git::parse_config(after));
  const git::Values changes = git::changes_between(git::values_of(git::parse_config(before)), now);
  return std::ranges::any_of(git::find_live_keys(now, [](const std::string&) { return false; }),
                             [&](const std::string& key) { return changes.contains(key); });
}

}  // namespace

Swaps::Swaps(const ipc::WatchRun& run, sys::Fd root, sys::Fd mount_namespace) {
  if (!root) return;
  const auto is_protection = [](const plan::MountStep& step) {
    using enum Purpose;
    return conceals(step) || std::ranges::count(std::array{copy, hold, protect, pin}, step.purpose) > 0;
  };
  const auto& steps = run.steps;
  for (const auto& step : steps) {
    if (!is_protection(step) || step.is_loose) continue;
    const plan::MountStep* holder = &steps.front();
    for (const auto& other : steps) {
      if (step.target.parent().is_within(other.target) && other.purpose != Purpose::pin) holder = &other;
    }
    if (holder->kind == plan::MountStep::Kind::overlay && conceals(step)) {
      sys::Fd cover = sys::try_open_exact(sys::relative_path(step.target, "/"), O_PATH | O_NOFOLLOW, root.get());
      if (cover) watched_.push_back({step, std::move(cover), holder->source, holder->target});
      if (!mount_namespace_) mount_namespace_ = sys::duplicate(mount_namespace.get());
    } else if (holder->kind == plan::MountStep::Kind::bind && !holder->read_only && holder->source == holder->target) {
      if (sys::Fd file = sys::try_open_exact(step.target, O_PATH | O_NOFOLLOW))
        watched_.push_back({step, std::move(file)});
    }
  }
}

bool Swaps::put_back(const Watched& watched, const sys::Path& now, const SetAside& set_aside) {
  const sys::Path& place = watched.step.target;
  if (!watched.layer.empty()) {
    // The host has the original. The draft has a copy under the new name, and a mark of removal under the old.
    if (!now.is_within(watched.top) || now == watched.top) return false;
    for (const sys::Path& path : {now, place}) {
      const sys::Path stored = path.moved(watched.top, watched.layer);
      const sys::Fd parent = sys::try_open_exact(stored.parent(), O_PATH | O_DIRECTORY);
      if (parent) sys::remove_tree(stored.name(), parent.get());
    }
    return true;
  }
  const sys::Fd from = sys::open_exact(now.parent(), O_PATH | O_DIRECTORY);
  const sys::Fd to = sys::open_exact(place.parent(), O_PATH | O_DIRECTORY);
  // It may be inside what took its place.
  const std::string spare = place.name() + ".hutch-original";
  sys::must("move it back", ::renameat2, from.get(), now.name().c_str(), to.get(), spare.c_str(), RENAME_NOREPLACE);
  if (sys::try_lstat(place)) set_aside(place, swap_words(place));
  sys::must("move it back from " + spare, ::renameat2, to.get(), spare.c_str(), to.get(), place.name().c_str(),
            RENAME_NOREPLACE);
  return true;
}

// It has been removed. An editor on the host does that too, so only what could run code is put aside.
bool Swaps::remake(const Watched& watched, const SetAside& set_aside) {
  const sys::Path& place = watched.step.target;
  const sys::Stat old = sys::stat_of(watched.file.get());
  if (conceals(watched.step) || watched.step.purpose == Purpose::pin || !sys::try_lstat(place) ||
      (watched.step.purpose == Purpose::protect && watched.step.origin.kind == plan::Origin::Kind::hutch))
    return false;
  const auto content = S_ISREG(old.st_mode)
                           ? sys::try_read_file(sys::descriptor_path(watched.file.get()), plan::Holding::max_bytes)
                           : std::nullopt;
  const auto other =
      content && !sys::read_link(place) ? sys::try_read_file(place, plan::Holding::max_bytes) : std::nullopt;
  if (other && (watched.step.purpose == Purpose::copy ? !gains_live_keys(*content, *other) : other == content))
    return false;
  set_aside(place, swap_words(place));
  if (content) sys::write_all(sys::open_exact(place, O_WRONLY | O_CREAT | O_EXCL, old.st_mode & 0777).get(), *content);
  return false;
}

void Swaps::put_right(const SetAside& set_aside, ipc::Reviewed& report) {
  // A folder comes before what is in it.
  for (const auto& watched : std::exchange(watched_, {})) {
    const sys::Path& place = watched.step.target;
    const sys::Path now(sys::read_link(sys::descriptor_path(watched.file.get())).value_or(place));
    try {
      const bool is_gone = watched.layer.empty() && now.text().ends_with(" (deleted)") && !sys::try_lstat(now);
      if (is_gone ? remake(watched, set_aside) : now != place && put_back(watched, now, set_aside)) {
        if (!sys::contains(report.changed, place.text())) report.changed.push_back(place);
        report.warnings.push_back(
            sys::format("the protected path {} was renamed to {} during the run, and has been put back", place, now));
      }
    } catch (const sys::Error& error) {
      report.warnings.push_back(sys::format(
          "the protected path {} was moved to {} during the run ({}); put it back yourself", place, now, error.what()));
    }
  }
  mount_namespace_.reset();
}

}  // namespace hutch::changes
