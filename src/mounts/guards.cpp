#include "mounts/guards.h"

#include <algorithm>

#include "ipc/readers.h"
#include "sandbox/mount_sources.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::mounts {
namespace {

using plan::Purpose;

bool is_drafted(const ipc::WatchRun& run, const std::string& pattern) {
  const auto is_in = [&](const std::string& top) {
    return !top.empty() && (sys::is_within(pattern, top) || sys::is_within(pattern, sys::escape_glob(top)));
  };
  return run.is_draft && (is_in(run.coverage.project) || is_in(run.coverage.git_directory));
}

// The watch must hear of these even if they have come and gone.
bool has_further_repositories(const ipc::WatchRun& run) {
  return std::ranges::any_of(run.repositories, [](const sys::Path& directory) {
    return std::ranges::any_of(std::array{"modules", "worktrees", "rebase-merge", "sequencer"},
                               [&](const char* name) { return sys::try_lstat(directory / name).has_value(); });
  });
}

}  // namespace

sys::Prune ignored_in(const std::string& project) {
  return ipc::Readers::confined().ignored_directories(sys::Path(project));
}

std::vector<ipc::Sighting> look_for_guarded(const ipc::WatchRun& run, const sys::Prune& ignored, Strings& problems) {
  const sys::HostFiles files;
  std::vector<ipc::Sighting> found;
  for (const auto& [pattern, is_held] : run.guards) {
    try {
      for (const auto& path : sys::expand_glob(files, pattern, ignored)) {
        const bool is_skipped = std::ranges::count(run.outputs, path) > 0 || is_drafted(run, path) ||
                                sys::is_within_any_glob(path, run.coverage.unguarded);
        if (const auto status = is_skipped ? std::nullopt : sys::try_lstat(path))
          found.push_back({path, *status, is_held, sys::has_deep_glob(pattern)});
      }
    } catch (const sys::Error& error) {
      problems.emplace_back(error.what());
    }
  }
  return found;
}

ipc::WatchRun orders_for(const plan::Plan& plan, const std::string& name, const std::vector<plan::Guard>& guards) {
  ipc::WatchRun run{.name = name,
                    .state_directory = plan.state_directory,
                    .directory = plan.process.directory,
                    .coverage = ipc::Coverage::of(plan),
                    .is_draft = plan.project_mode == plan::ProjectMode::draft,
                    .has_namespaces = plan.process.filter == plan::SyscallFilter::nested || plan.containers,
                    .has_other_users = plan.containers || plan.process.other_ids,
                    .began = sys::now_nanoseconds(CLOCK_REALTIME_COARSE),
                    .guards = guards,
                    .writable = plan.writable,
                    .outputs = {plan.report_file, plan.learn_file, plan.network.log},
                    .repositories = plan.git_repositories};
  std::erase_if(run.repositories, [&](const sys::Path& place) { return is_drafted(run, place); });
  for (const auto& step : plan.view.steps) {
    if (step.kind == plan::MountStep::Kind::file || step.kind == plan::MountStep::Kind::symlink) continue;
    plan::MountStep& copy = run.steps.emplace_back(step);
    if (step.purpose != Purpose::mask) copy.content.clear();
  }
  for (const auto& one : plan.git_help.removable) run.removable.push_back(one.directory);
  Strings problems;
  run.before = look_for_guarded(run, ignored_in(run.coverage.project), problems);
  if (!problems.empty()) throw sys::Error(problems.front() + "; give its directory back its permissions");
  return run;
}

bool has_nothing_to_watch(const ipc::WatchRun& run) {
  const auto needs_watch = [&](const plan::MountStep& step) {
    return step.kind == plan::MountStep::Kind::copy || (run.has_namespaces && can_be_dropped(step));
  };
  return run.survey.folders.empty() && run.git_configs.empty() && std::ranges::none_of(run.steps, needs_watch) &&
         std::ranges::all_of(run.guards, [&](const plan::Guard& guard) { return is_drafted(run, guard.pattern); });
}

bool can_start_late(const plan::Plan& plan, const ipc::WatchRun& run) {
  return plan.holding.starts_empty && !run.has_namespaces &&
         std::ranges::all_of(run.survey.repositories,
                             [&](const sys::Path& place) { return place == plan.project / ".git"; }) &&
         std::ranges::count(run.steps, Purpose::mask, &plan::MountStep::purpose) == 0;
}

bool looks_untouched(const ipc::WatchRun& run, int copies, int config_folder) try {
  const auto is_as_surveyed = [&](const plan::Survey::Folder& folder) {
    const sys::Stat now = sys::try_lstat(run.coverage.project + "/" + folder.path).value_or(sys::Stat{});
    return folder.changed != 0 && now.st_ino == folder.inode && sys::nanoseconds(now.st_ctim) == folder.changed;
  };
  const auto is_still_empty = [&](const plan::MountStep& step) {
    return step.kind != plan::MountStep::Kind::copy ||
           (!step.is_loose && S_ISDIR(step.mode) &&
            sys::list_directory(sandbox::Scratch::name_of(step), copies).empty());
  };
  const auto is_as_given = [&](const plan::GitConfig& config) {
    return sys::try_read_file(config.copy.name(), plan::GitConfig::max_bytes, config_folder) == config.text;
  };
  const auto is_the_same = [](const ipc::Sighting& now, const ipc::Sighting& before) {
    return now.path == before.path && sys::is_same_version(now.status, before.status);
  };
  Strings problems;
  return std::ranges::all_of(run.survey.folders, is_as_surveyed) && std::ranges::all_of(run.steps, is_still_empty) &&
         std::ranges::all_of(run.git_configs, is_as_given) && !has_further_repositories(run) &&
         std::ranges::equal(look_for_guarded(run, ignored_in(run.coverage.project), problems), run.before,
                            is_the_same) &&
         problems.empty();
} catch (const sys::Error&) {
  return false;
}

}  // namespace hutch::mounts
