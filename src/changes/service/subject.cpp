#include "changes/service/subject.h"

#include "changes/sources/draft_history.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "sys/error.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

std::string name_of_latest(const Catalogue& catalogue) {
  Strings problems;
  const std::vector<Timeline> all = catalogue.timelines(problems);
  if (!problems.empty()) throw sys::Error(sys::format("{}; or name the run that you mean", problems[0]));
  if (all.empty())
    throw sys::Error("no run of this project has checkpoints; `hutch AGENT` and `hutch run --undo` take them");
  const Timeline& latest = all.front();
  const sys::Path mark = plan::last_run_mark(catalogue.state_directory, sys::Path(latest.scope.project));
  if (const auto status = sys::try_lstat(mark); status && sys::nanoseconds(status->st_mtim) > latest.began) {
    throw sys::Error(
        sys::format("the latest run here, {}, left no checkpoints; if you mean the one before it, name it: {}",
                    sys::try_read_file(mark).value_or(""), sys::shell_word(latest.name)));
  }
  Strings rivals;
  for (const auto& one : all) {
    const Checkpoint* end = one.find(Timeline::end);
    if (&one == &latest || (!one.is_draft && one.is_live()) ||
        (end != nullptr && end->time > latest.checkpoints[0].time))
      rivals.push_back(one.name);
  }
  if (rivals.size() > 1)
    throw sys::Error(sys::format("{} ran side by side; name the one that you mean", sys::listed(rivals)));
  return latest.name;
}

}  // namespace

std::vector<Timeline> Catalogue::timelines(Strings& problems) const {
  for (sys::Path project = here; !project.is_root(); project = project.parent()) {
    std::vector<Timeline> found = runs_in(plan::checkpoints_directory(state_directory, project), problems);
    for (const auto& name : drafts_of(state_directory, project)) {
      try {
        Draft draft(state_directory, name, Draft::Access::read);
        draft.load();
        if (!draft.is_held && draft.project == project.text()) found.push_back(timeline_of(draft));
      } catch (const sys::Error& error) {
        problems.emplace_back(error.what());
      }
    }
    std::ranges::sort(found, std::greater<>(), &Timeline::began);
    if (!found.empty() || !problems.empty()) return found;
  }
  return {};
}

std::optional<std::string> Catalogue::find_run(const std::string& name) const {
  const auto directory_in = [&](const std::string& project) -> std::string {
    return plan::checkpoints_directory(state_directory, sys::Path(project)) / "runs" / name;
  };
  const auto has_it = [&](const std::string& project) { return Timeline(directory_in(project)).exists(); };
  if (name.find('/') != std::string::npos) return std::nullopt;
  for (sys::Path project = here; !project.is_root(); project = project.parent()) {
    if (has_it(project)) return directory_in(project);
  }
  Strings projects = plan::encoded_names_in(state_directory / "v1/projects");
  std::erase_if(projects, std::not_fn(has_it));
  if (projects.size() > 1) {
    throw sys::Error(
        sys::format("a run is named {} in each of {}; go to the one you mean", name, sys::listed(projects)));
  }
  return projects.empty() ? std::nullopt : std::optional(directory_in(projects[0]));
}

Subject Catalogue::find(std::string name) const {
  if (name.empty()) name = name_of_latest(*this);
  Subject subject{.name = name};
  if (has_draft(state_directory, name)) subject.draft.emplace(state_directory, name, Draft::Access::read).load();
  if (subject.draft && !subject.draft->is_held) return subject;
  if (const auto directory = find_run(name)) subject.run.emplace(*directory).load();
  if (subject.run && subject.draft && subject.draft->project != subject.run->scope.project) subject.run.reset();
  if (subject.run || subject.draft) return subject;
  if (sys::try_lstat(name)) {
    throw sys::Error(sys::format("no draft or run is named {0}; for that path, write -- {0}", sys::shell_word(name)), 0,
                     sys::Fault::not_found);
  }
  plan::check_name(name);
  throw sys::Error(
      sys::format("no draft is named {}, nor a run with checkpoints; `hutch drafts` and `hutch checkpoints` list them",
                  name),
      0, sys::Fault::not_found);
}

ipc::DraftList Catalogue::list_drafts() const {
  ipc::DraftList list;
  for (const auto& entry : sys::list_directory(plan::drafts_directory(state_directory))) {
    if (!has_draft(state_directory, entry.name)) continue;
    try {
      Draft one(state_directory, entry.name, Draft::Access::read);
      one.load();
      list.rows.push_back({one.name, one.created, one.project, one.is_held, one.is_applied});
    } catch (const sys::Error& error) {
      list.problems.emplace_back(error.what());
    }
  }
  return list;
}

ipc::RunList Catalogue::list_runs() const {
  ipc::RunList list;
  for (const auto& one : timelines(list.problems)) {
    list.rows.push_back({one.name, one.checkpoints.front().time, one.agent,
                         static_cast<uint32_t>(one.checkpoints.size()), one.is_draft, one.is_live()});
  }
  return list;
}

}  // namespace hutch::changes
