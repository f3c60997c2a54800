#include "mounts/protections.h"

#include <algorithm>

#include "mounts/commit_notices.h"
#include "mounts/guards.h"
#include "sandbox/mount_sources.h"
#include "sys/error.h"

namespace hutch::mounts {

Protections::Protections(sys::EventLoop& loop, const plan::Plan& plan, Handles sandbox, git::ConfinedRunner run_git,
                         plan::Report& report)
    : loop_(loop),
      plan_(&plan),
      sandbox_(sandbox),
      report_(report),
      git_({plan.git_directory, plan.git_common_directory}, plan.project, std::move(run_git)) {
  ipc::WatchRun run = orders_for(plan, report.name, plan.guards);
  run.survey = plan.survey;
  run.git_configs = plan.git_configs;
  run.fetch_head = {plan.holding.fetch_head, sys::try_lstat(plan.holding.fetch_head).value_or(sys::Stat{})};
  for (const auto& one : plan.holding.placeholders) run.placeholders.push_back(one.path);
  if (has_nothing_to_watch(run)) return;
  const bool is_late = can_start_late(plan, run);
  watches_.emplace_back(loop, std::move(run), is_late);
}

Strings Protections::existing() const {
  Strings paths;
  for (const auto& watch : watches_) {
    for (const auto& seen : watch.orders.before) paths.push_back(seen.path);
  }
  return paths;
}

void Protections::prepare() {
  if (plan_->view.steps.size() > 200) sys::set_descriptor_limit();  // Each mask holds a few.
  if (plan_->view.copies_size != 0 || std::ranges::any_of(plan_->view.steps, plan::can_be_dropped))
    mounts_.emplace(plan_->view);
  for (auto& watch : watches_) watch.start();
}

void Protections::begin_mount_watch() {
  if (!mounts_) return;
  mounts_->begin(sandbox_.mount_namespace.get(), sandbox_.mount_table.get(), sandbox_.copies);
  mounts_watch_ = loop_.on(mounts_->fd(), [this] { mounts_->hear_waiting(); });
}

void Protections::fill() {
  began_ = Clock::now();
  begin_mount_watch();
  if (watches_.empty()) return;
  for (const auto& config : plan_->git_configs) {
    if (config.copy != config.original && !config_folder_) {
      config_folder_ =
          sys::open_exact(sys::relative_path(config.copy.parent(), "/"), O_PATH | O_DIRECTORY, 0, sandbox_.root.get());
    }
  }
  RunWatch& watch = watches_.front();
  const ipc::CoverChannel covers = mounts_ ? std::move(mounts_->covers) : ipc::CoverChannel();
  const bool may_swap = watch.orders.has_namespaces;
  watch.on_notice = on_notice;
  watch.begin({sandbox_.init, covers.fd(), sandbox_.copies.get(), config_folder_.get(),
               may_swap ? sandbox_.root.get() : -1, may_swap ? sandbox_.mount_namespace.get() : -1});
}

void Protections::prepare_for(const plan::Plan& next, const plan::ViewChange& change,
                              const std::vector<plan::Guard>& guards) {
  // An engine can't reach further than it could at its start, so the new places get one of their own.
  if (!guards.empty()) {
    ipc::WatchRun run = orders_for(next, report_.name, guards);
    run.number = static_cast<uint32_t>(watches_.size());
    std::erase_if(run.repositories,
                  [&](const sys::Path& known) { return std::ranges::count(plan_->git_repositories, known) > 0; });
    watches_.emplace_back(loop_, std::move(run), false).begin({.init = sandbox_.init});
  }
  if (mounts_ && !change.uncovered.empty()) mounts_->forget(change.uncovered);
  if (mounts_ || std::ranges::none_of(change.steps, plan::can_be_dropped)) return;
  mounts_.emplace(plan_->view);
  begin_mount_watch();
}

void Protections::extend(const plan::Plan& next, const plan::ViewChange& change) {
  plan_ = &next;
  ipc::WatchMore more{.worktree_lists = change.worktree_lists};
  // Not the covers of moved mounts, which the plan lacks.
  std::ranges::copy_if(change.steps, std::back_inserter(more.steps), [&](const plan::MountStep& step) {
    return std::ranges::none_of(change.trees,
                                [&](const auto& tree) { return std::ranges::count(tree.moved, step.target) > 0; });
  });
  if (mounts_) mounts_->add(more);
}

bool Protections::needs_helper_first() const {
  // The index has no size for a file that git wrote in the same moment as the index.
  const auto needs_it = [&](const plan::MountStep& step) {
    const bool is_held_file = step.purpose == plan::Purpose::hold && S_ISREG(step.mode) && !step.is_loose;
    return is_held_file ? plan::marks_absence(sys::try_lstat(sandbox::Scratch::name_of(step), sandbox_.copies.get())
                                                  .value_or(sys::Stat{})
                                                  .st_mode)
                        : step.size == 0 && std::ranges::count(plan_->git_help.hidden, step.target) > 0;
  };
  // The command must not start if --learn turns out to be impossible.
  return plan_->process.traps == sys::Traps::all || std::ranges::any_of(plan_->view.steps, needs_it);
}

void Protections::serve(sys::Fd traps) {
  if (traps) {
    FileHelper& helper =
        helper_.emplace(loop_, plan_, std::move(traps), sandbox_.spawner, sandbox_.mount_namespace, sandbox_.copies);
    helper.on_missed = on_missed;
    if (needs_helper_first()) helper.start();
  } else if (plan_->process.traps == sys::Traps::all) {
    throw sys::Error(
        "--learn can't work here, since an outer sandbox has the one seccomp listener; run it outside that");
  } else if (plan_->project_mode == plan::ProjectMode::draft) {
    report_.warnings.emplace_back(
        "a directory that the host has can't be renamed in this draft, since an outer sandbox has the one seccomp "
        "listener; use `mv`, which copies");
  } else if (plan_->process.traps > sys::Traps::removals ||
             (plan_->process.traps != sys::Traps::none && !plan_->holding.starts_empty)) {
    report_.warnings.emplace_back(
        "git can't replace or remove protected files here, since an outer sandbox has the one seccomp listener; check "
        "`git status` after it switches branches, or use --draft");
  }
}

void Protections::stop() {
  if (mounts_) mounts_->stop();
  if (helper_) helper_->stop();
}

void Protections::review() {
  for (auto& watch : watches_) {
    const bool is_idle = watch.is_late && Clock::now() - began_ < Milliseconds(50) && !git_.has_changed() &&
                         looks_untouched(watch.orders, sandbox_.copies.get(), config_folder_.get());
    if (is_idle) continue;
    ipc::Reviewed reviewed = watch.review();
    std::ranges::move(reviewed.warnings, std::back_inserter(report_.warnings));
    std::ranges::move(reviewed.changed, std::back_inserter(report_.protected_changed));
    if (&watch == &watches_.front()) {
      std::ranges::move(review_commits(*plan_, git_, watch.orders, reviewed.waiting),
                        std::back_inserter(report_.warnings));
    }
  }
  for (auto& watch : watches_) watch.dismiss();
  config_folder_.reset();
}

void Protections::finish() {
  for (const auto& path : mounts_ ? mounts_->finish() : Strings{}) {
    report_.protected_changed.push_back(path);
    report_.warnings.push_back(
        sys::format("the hidden path {} was replaced during the run, so the command could read it for an instant; "
                    "--draft prevents that",
                    path));
  }
  watches_.clear();
}

}  // namespace hutch::mounts
