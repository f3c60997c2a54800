#include "planner/live/graft.h"

#include <dirent.h>

#include <algorithm>

#include "git/layout.h"
#include "sys/error.h"
#include "sys/format.h"

// A program whose working directory is in a mount keeps that mount, whatever covers it later. Only
// what paths lead to is watched, so no protection may end up in a covered mount.
namespace hutch::planner {
namespace {

using Kind = MountStep::Kind;

bool is_protection(const MountStep& step) {
  return conceals(step) || step.purpose == Purpose::protect || step.purpose == Purpose::hold ||
         step.purpose == Purpose::copy;
}

bool is_mount(const MountStep& step) {
  return step.kind != Kind::symlink && step.kind != Kind::file && step.purpose != Purpose::empty &&
         step.purpose != Purpose::pin;
}

bool is_plain_grant(const MountStep& step) {
  return step.kind == Kind::bind && step.source == step.target && !step.devices && step.purpose != Purpose::socket;
}

bool has_step(const Steps& steps, const MountStep& wanted) {
  return std::ranges::any_of(steps, [&](const MountStep& step) {
    return step.target == wanted.target && step.kind == wanted.kind && step.source == wanted.source &&
           step.read_only == wanted.read_only;
  });
}

bool is_within_any(const Path& path, const sys::Paths& tops) {
  return std::ranges::any_of(tops, [&](const Path& top) { return path.is_within(top); });
}

class GraftPlanner {
 public:
  GraftPlanner(const plan::Plan& live, const plan::Plan& after, const Facts& facts)
      : live_(live), after_(after), facts_(facts), layout_(live.view.steps) {}

  void add_tree(const Path& top) {
    const MountStep& holder = layout_.cover(top);
    const bool is_private = holder.purpose == Purpose::empty || holder.purpose == Purpose::temporary;
    const bool is_its_own = holder.target == top && (top.is_root() || holder.purpose == Purpose::temporary);
    if (is_private ? is_its_own || (holder.kind != Kind::tmpfs && holder.kind != Kind::directory)
                   : !is_plain_grant(holder))
      throw sys::Error(sys::format("it has a {} of its own", shown(holder.target)));
    plan::ViewChange::Tree tree{.top = place_of({.target = top})};
    for (const auto& step : live_.view.steps) {
      if (!step.target.is_within(top) || !is_mount(step) || is_within_any(step.target, tree.moved)) continue;
      if (is_private && has_step(after_.view.steps, step) && facts_.files.inspect(step.target).error == 0) {
        tree.moved.push_back(step.target);
      } else if (!is_plain_grant(step)) {
        throw sys::Error(sys::format("it would cover {}", shown(step.target)));
      }
    }
    for (const auto& step : after_.view.steps) {
      if (step.target.is_within(top) && !is_within_any(step.target, tree.moved)) add_step(step);
    }
    // Until a mount has been moved, what the host has in its place must not show.
    for (const auto& path : tree.moved) {
      covers_.push_back(
          {.kind = Kind::hide, .target = path, .read_only = true, .mode = facts_.files.inspect(path).mode & S_IFMT});
    }
    tops_.push_back(top);
    moved_.insert(moved_.end(), tree.moved.begin(), tree.moved.end());
    result_.change.trees.push_back(std::move(tree));
  }

  // While a worktree is out of view, the mount watch keeps its folder in the repository read-only.
  void reopen_worktrees() {
    const Layout wanted(after_.view.steps);
    for (const auto& list : live_.view.worktree_lists) {
      for (const auto& entry : facts_.files.list(list)) {
        const Path folder = list / entry.name;
        const Path pointer = folder / sys::trim(facts_.files.read(folder / "gitdir", 8192).value_or(""));
        if (entry.type != DT_DIR || !is_replaced(pointer) || is_replaced(folder) || layout_.shows_host(pointer) ||
            layout_.generated_at(pointer) != nullptr || !layout_.can_write_host(folder) ||
            !wanted.can_write_host(folder))
          continue;
        const auto named = git::follow_pointer(facts_.files, pointer.parent());
        if (named && named->directory == folder) reopen(folder);
      }
    }
  }

  void uncover(const Path& path) {
    const Layout wanted(after_.view.steps);
    const MountStep& holder = wanted.cover(path);
    if (conceals(holder)) throw sys::Error(sys::format("{} hides {}", holder.origin.text, shown(path)));
    const bool is_file = S_ISREG(facts_.files.inspect(path).mode);
    if (std::ranges::count(live_.git_help.hidden, path) > 0 || (!is_file && !wanted.mounts_within(path).empty()) ||
        holder.purpose == Purpose::copy)
      throw sys::Error(sys::format("{} would have to be made anew", shown(path)));
    tops_.push_back(path);
    result_.change.uncovered.push_back(path);
    if (holder.target != path && holder.purpose != Purpose::hold) return;
    if (!holder.read_only)
      result_.notes.push_back(sys::format("{} is read-only inside, since copies are made only at launch", shown(path)));
    result_.change.steps.push_back(host_step(path, true, Purpose::protect, holder.origin));
    result_.change.trees.push_back({.top = {.step = {.target = path}}});
  }

  // For a step that the grant brings about, wherever it is.
  void add_consequence(const MountStep& step) {
    if (is_replaced(step.target)) return;
    if (is_protection(step) && !has_step(live_.view.steps, step))
      throw sys::Error(sys::format("{} would have to be protected too", shown(step.target)));
    const bool is_link =
        step.kind == Kind::symlink && !layout_.has_link(step.target) && !place_of(step).private_holder.empty();
    if (is_link || (step.purpose == Purpose::pin && !has_step(live_.view.steps, step)))
      result_.change.around.push_back(place_of(step));
  }

  Graft finish() {
    Steps& all = result_.steps;
    Steps& added = result_.change.steps;
    std::ranges::copy_if(live_.view.steps, std::back_inserter(all),
                         [&](const MountStep& step) { return !is_replaced(step.target); });
    all.insert(all.end(), added.begin(), added.end());
    for (const auto& place : result_.change.around) all.push_back(place.step);
    added.insert(added.end(), covers_.begin(), covers_.end());
    for (Steps* steps : {&all, &added}) std::ranges::stable_sort(*steps, {}, &MountStep::target);
    return std::move(result_);
  }

 private:
  [[nodiscard]] std::string shown(const Path& path) const { return facts_.caller.shown(path); }
  [[nodiscard]] bool is_replaced(const Path& path) const {
    return is_within_any(path, tops_) && !is_within_any(path, moved_);
  }

  [[nodiscard]] plan::ViewChange::Place place_of(const MountStep& step) const {
    const MountStep& holder = layout_.cover(step.target);
    return {step, holder.kind == Kind::tmpfs || holder.kind == Kind::directory ? holder.target : Path()};
  }

  // With its protections, which it lacks if the host has made it since the launch.
  void reopen(const Path& folder) {
    result_.change.steps.push_back(host_step(folder, false, Purpose::path, layout_.cover(folder).origin));
    for (const auto& step : after_.view.steps) {
      if (step.target.is_within(folder) && step.target != folder) add_step(step);
    }
    tops_.push_back(folder);
    result_.change.trees.push_back({.top = {.step = {.target = folder}}});
    result_.reopened.push_back(folder);
  }

  void add_step(MountStep step) {
    if (step.deferred || std::ranges::count(after_.holding.placeholders, step.target, &plan::Placeholder::path) > 0)
      return;
    const auto config = std::ranges::find(after_.git_configs, step.target, &plan::GitConfig::original);
    if (config != after_.git_configs.end() && facts_.files.read(step.target, sys::mebibyte) != config->text) {
      step.content = config->text;
      step.purpose = Purpose::mask;
    }
    if (step.purpose == Purpose::mask) {
      step.kind = Kind::data;
      step.read_only = true;
      step.creates = false;
    } else if (step.kind == Kind::copy || step.kind == Kind::link_cover) {
      result_.notes.push_back(
          sys::format("{} is read-only inside, since copies are made only at launch", shown(step.target)));
      step = {.kind = Kind::rebind,
              .target = step.target,
              .read_only = true,
              .mode = step.mode,
              .purpose = Purpose::protect,
              .origin = step.origin};
    }
    if (is_mount(step) && !conceals(step) && step.kind != Kind::rebind && !is_plain_grant(step))
      throw sys::Error(sys::format("{} would have to be made anew", shown(step.target)));
    result_.change.steps.push_back(std::move(step));
  }

  const plan::Plan& live_;
  const plan::Plan& after_;
  const Facts& facts_;
  Layout layout_;
  sys::Paths tops_;
  sys::Paths moved_;
  Steps covers_;
  Graft result_;
};

}  // namespace

Graft plan_graft(const plan::Plan& live, const plan::Plan& before, const plan::Plan& after, sys::Paths paths,
                 const sys::Paths& uncovered, const Facts& facts) {
  GraftPlanner planner(live, after, facts);
  const Layout now(live.view.steps);
  const Layout wanted(after.view.steps);
  std::ranges::sort(paths);
  for (const auto& path : uncovered) planner.uncover(path);
  sys::Paths tops;
  for (const auto& path : paths) {
    // Then only a link on the way is missing.
    const bool is_there = now.shows_content(path) && (now.can_write_host(path) || !wanted.can_write_host(path));
    if (!is_there && !is_within_any(path, tops)) planner.add_tree(tops.emplace_back(path));
  }
  planner.reopen_worktrees();
  for (const auto& step : after.view.steps) {
    if (!has_step(before.view.steps, step)) planner.add_consequence(step);
  }
  return planner.finish();
}

}  // namespace hutch::planner
