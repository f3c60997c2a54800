#include "protect/protections.h"

#include <algorithm>

#include "sys/error.h"

namespace hutch::protect {
namespace {

bool is_masked_copy(const plan::MountStep& step) {
  return step.purpose == plan::Purpose::mask && step.kind == plan::MountStep::Kind::copy;
}

}  // namespace

Protections::Protections(sys::EventLoop& loop, const plan::Plan& plan, Handles sandbox, git::ConfinedRunner run_git,
                         std::string snapshots, plan::Report& report)
    : loop_(loop),
      plan_(plan),
      sandbox_(sandbox),
      snapshots_(std::move(snapshots)),
      report_(report),
      draft_(plan, report.name),
      guard_(plan, std::move(run_git), draft_, report) {}

void Protections::prepare() {
  if (plan_.view.steps.size() > 200) sys::set_descriptor_limit();  // Each mask holds a few.
  if (std::ranges::any_of(plan_.view.steps, plan::can_be_dropped)) mounts_.emplace(plan_.view);
  const bool holds = std::ranges::count(plan_.view.steps, plan::Purpose::hold, &plan::MountStep::purpose) > 0;
  if (!holds && plan_.git_configs.empty() && std::ranges::none_of(plan_.view.steps, is_masked_copy)) return;
  Rounds& rounds = rounds_.emplace(loop_, [this] {
    if (held_files_) held_files_->keep_up();
    for (auto& config : git_configs_) config.keep_up(*rounds_);
    for (auto& copy : masked_) copy.keep_up(*rounds_);
  });
  if (holds) held_files_.emplace(plan_, draft_, rounds);
}

void Protections::begin_watch() {
  if (!mounts_) return;
  mounts_->begin(sandbox_.mount_namespace.get(), sandbox_.mount_table.get(), sandbox_.copies);
  mounts_watch_ = loop_.on(mounts_->fd(), [this] { mounts_->hear_waiting(); });
}

void Protections::prepare_for(const plan::ViewChange& change, const std::vector<plan::Guard>& guards) {
  guard_.extend(guards);
  if (mounts_ && !change.uncovered.empty()) mounts_->forget(change.uncovered);
  if (mounts_ || std::ranges::none_of(change.steps, plan::can_be_dropped)) return;
  mounts_.emplace(plan_.view);
  begin_watch();
}

void Protections::extend(const plan::ViewChange& change) {
  ipc::WatchMore more{.worktree_lists = change.worktree_lists};
  // Not the covers of moved mounts, which the plan lacks.
  std::ranges::copy_if(change.steps, std::back_inserter(more.steps), [&](const plan::MountStep& step) {
    return std::ranges::none_of(change.trees,
                                [&](const auto& tree) { return std::ranges::count(tree.moved, step.target) > 0; });
  });
  if (mounts_) mounts_->add(more);
}

void Protections::fill() {
  begin_watch();
  if (held_files_) held_files_->fill(sandbox_.copies.get());
  swaps_.emplace(plan_, sandbox_.root, sandbox_.mount_namespace);
  for (const auto& step : plan_.view.steps) {
    if (is_masked_copy(step)) masked_.emplace_back(step, sandbox_.copies.get());
  }
  for (const auto& config : plan_.git_configs) {
    git_configs_.emplace_back(plan_, config, sandbox_.root.get(), sandbox_.copies.get(),
                              snapshots_ + (git_configs_.empty() ? "" : std::to_string(git_configs_.size())));
  }
}

bool Protections::needs_helper_first() const {
  // The index has no size for a file that git wrote in the same moment as the index.
  const auto lacks_size = [&](const plan::MountStep& step) {
    return step.size == 0 && std::ranges::count(plan_.git_help.hidden, step.target) > 0;
  };
  // The command must not start if --learn turns out to be impossible.
  return plan_.process.traps == sys::Traps::all || (held_files_ && held_files_->has_removed_file()) ||
         std::ranges::any_of(plan_.view.steps, lacks_size);
}

void Protections::serve(sys::Fd traps) {
  if (traps) {
    FileHelper& helper =
        helper_.emplace(loop_, plan_, std::move(traps), sandbox_.spawner, sandbox_.mount_namespace, sandbox_.copies);
    helper.on_missed = on_missed;
    if (needs_helper_first()) helper.start();
  } else if (plan_.process.traps == sys::Traps::all) {
    throw sys::Error(
        "--learn can't work here, since an outer sandbox has the one seccomp listener; run it outside that");
  } else if (plan_.project_mode == plan::ProjectMode::draft) {
    report_.warnings.emplace_back(
        "a directory that the host has can't be renamed in this draft, since an outer sandbox has the one seccomp "
        "listener; use `mv`, which copies");
  } else if (plan_.process.traps != sys::Traps::none) {
    report_.warnings.emplace_back(
        "git can't replace or remove protected files here, since an outer sandbox has the one seccomp listener; check "
        "`git status` after it switches branches, or use --draft");
  }
}

void Protections::stop() {
  if (mounts_) mounts_->stop();
  if (helper_) helper_->stop();
  if (rounds_) rounds_->stop();
}

void Protections::review() {
  if (swaps_) {
    swaps_->put_right(
        [this](const sys::Path& path, const std::string& what) { guard_.set_aside(path, what, std::nullopt, false); },
        report_);
  }
  std::set<sys::Path> copies;
  for (auto& copy : masked_) {
    std::ranges::move(copy.finish(plan_.project), std::back_inserter(report_.warnings));
    std::ranges::move(copy.find_copies(), std::inserter(copies, copies.end()));
  }
  for (const auto& path : copies) {
    report_.warnings.push_back(
        sys::format("{} was written with stand-ins in place of secrets; fill them in, or remove it",
                    sys::shell_word(sys::relative_path(path, plan_.project))));
  }
  try {
    if (held_files_) held_files_->finish();
  } catch (const sys::Error& error) {
    report_.warnings.push_back(sys::format("the last changes to protected files were not kept: {}", error.what()));
  }
  guard_.review();
  // After the review, which would take these for someone else's changes.
  for (auto& config : git_configs_) {
    const auto is_trusted = [&](const std::string& path) { return is_trusted_repository(plan_, path); };
    std::ranges::move(config.finish(is_trusted), std::back_inserter(report_.warnings));
  }
}

void Protections::finish() {
  for (const auto& path : mounts_ ? mounts_->finish() : Strings{}) {
    report_.protected_changed.push_back(path);
    report_.warnings.push_back(
        sys::format("the hidden path {} was replaced during the run, so the command could read it for an instant; "
                    "--draft prevents that",
                    path));
  }
}

}  // namespace hutch::protect
