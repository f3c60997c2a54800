#include "cli/history_subject.h"

#include <algorithm>

#include "history/access.h"
#include "history/drafts/layers.h"
#include "plan/names.h"
#include "plan/state_paths.h"
#include "planner/process/containers.h"
#include "supervisor/registry/footprints.h"

namespace hutch::cli {
namespace {

using history::Draft;

// The caller's directory, and those above it. It may be one that a run has removed.
sys::Paths places_upward() {
  sys::Paths places;
  const std::string here = sys::real_path(".").value_or(sys::get_env("PWD").value_or("/"));
  for (sys::Path place(here); !place.is_root(); place = place.parent()) places.push_back(place);
  return places;
}

bool has_draft(const sys::Path& state, const std::string& name) {
  return sys::try_lstat(plan::drafts_directory(state) / name / "draft.json").has_value();
}

}  // namespace

sys::Path state_directory() {
  const sys::Path path = config::Caller::current().state_directory;
  return sys::Path(sys::real_path(path).value_or(path));
}

std::vector<history::Timeline> timelines_here() {
  const sys::Path state = state_directory();
  for (const auto& project : places_upward()) {
    const std::string store = history::Store::directory_of(state, project);
    Strings problems;
    std::vector<history::Timeline> found = history::runs_in(store, problems);
    for (const auto& entry : sys::list_directory(store + "/drafts")) {
      if (!has_draft(state, entry.name)) continue;
      try {
        Draft draft(state, entry.name, Draft::Access::read);
        draft.load();
        if (!draft.holds() && draft.project == project.text()) found.push_back(history::timeline_of(draft));
      } catch (const sys::Error& error) {
        problems.emplace_back(error.what());
      }
    }
    for (const auto& problem : problems) sys::tell(problem);
    std::ranges::sort(found, std::greater<>(), &history::Timeline::began);
    if (!found.empty()) return found;
  }
  return {};
}

std::optional<std::string> find_run(const std::string& name) {
  const sys::Path state = state_directory();
  const auto directory_in = [&](const std::string& project) {
    return history::Store::directory_of(state, project) + "/runs/" + name;
  };
  const auto has_it = [&](const std::string& project) { return history::Timeline(directory_in(project)).exists(); };
  if (name.find('/') != std::string::npos) return std::nullopt;
  for (const auto& project : places_upward()) {
    if (has_it(project)) return directory_in(project);
  }
  Strings projects;
  for (const auto& project : supervisor::encoded_names_in(state / "v1/projects")) {
    if (has_it(project)) projects.push_back(project);
  }
  if (projects.size() > 1) {
    throw sys::Error(
        sys::format("a run is named {} in each of {}; go to the one you mean", name, sys::listed(projects)));
  }
  return projects.empty() ? std::nullopt : std::optional(directory_in(projects[0]));
}

Subject find_subject(std::string name) {
  if (name.empty()) {
    const auto all = timelines_here();
    if (all.empty())
      throw sys::Error("no run of this project has checkpoints; `hutch AGENT` and `hutch run --undo` take them");
    name = all.front().name;
  }
  const sys::Path state = state_directory();
  Subject subject{.name = name};
  if (name.find('/') == std::string::npos && has_draft(state, name))
    subject.draft.emplace(state, name, Draft::Access::read).load();
  if (subject.draft && !subject.draft->holds()) return subject;
  if (const auto directory = find_run(name)) subject.run.emplace(*directory).load();
  if (subject.run && subject.draft && subject.draft->held_for != subject.run->setting.project) subject.run.reset();
  if (subject.run || subject.draft) return subject;
  if (sys::try_lstat(name))
    throw sys::Error(sys::format("no draft or run is named {0}; for that path, write -- {0}", sys::shell_word(name)));
  plan::check_name(name);
  throw sys::Error(sys::format(
      "no draft is named {}, nor a run with checkpoints; `hutch drafts` and `hutch checkpoints` list them", name));
}

std::pair<std::string, Strings> name_and_paths(const Arguments& arguments) {
  const Strings& words = arguments.operands;
  const bool has_name = words.size() > arguments.after_dashes;
  return {has_name ? words[0] : "", Strings(words.begin() + (has_name ? 1 : 0), words.end())};
}

int with_access_to(const history::Setting& setting, const std::function<int()>& body) {
  history::OtherUsers others;
  if (setting.has_containers) others = planner::find_subordinate_ids(sys::HostFiles(), config::Caller::current());
  return history::with_full_access(others, body);
}

}  // namespace hutch::cli
