#include "history/setting.h"

#include <algorithm>

#include "history/stored_text.h"
#include "sys/glob.h"

namespace hutch::history {
namespace {

bool makes_git_run_code(const std::string& name) {
  return sys::is_one_of(name, {"config", "hooks", "commondir", "config.worktree"});
}

// In any repository, however deep or new: git's configuration, its hooks, and pointers to them.
bool configures_git(const std::string& path, bool is_directory) {
  const Strings parts = sys::split(sys::lowercase(path), '/');
  auto at = std::ranges::find(parts, ".git");
  if (at == parts.end()) return false;
  if (++at == parts.end()) return !is_directory;
  // `git rebase --continue` and its kin run the programs that these name.
  if (parts.end() - at >= 2 && sys::is_one_of(*(parts.end() - 2), {"rebase-merge", "sequencer"}) &&
      sys::is_one_of(parts.back(), {"git-rebase-todo", "strategy", "todo", "opts"}))
    return true;
  // A link in that place would bring them along.
  if (!is_directory && sys::is_one_of(parts.back(), {"rebase-merge", "sequencer"}) && *at != "refs" && *at != "logs")
    return true;
  const bool nested = *at == "modules" || *at == "worktrees";
  return nested ? std::any_of(at, parts.end(), makes_git_run_code) : makes_git_run_code(*at);
}

// The same files of a bare repository, which git obeys in a folder of any name.
bool configures_bare_repository(const std::string& path, const std::function<bool(const std::string&)>& has) {
  for (std::string at = path; at != "." && at != "/"; at = sys::parent_path(at)) {
    const std::string top = sys::parent_path(at) == "." ? "" : sys::parent_path(at) + "/";
    if (makes_git_run_code(sys::lowercase(sys::base_name(at))) && has(top + "HEAD") &&
        (has(top + "objects") || has(top + "commondir")))
      return true;
  }
  return false;
}

}  // namespace

void Setting::follow(const plan::Plan& plan) {
  project = plan.project;
  git_directory = plan.outside_git_directory;
  for (const auto& guard : plan.guards) {
    if (!sys::contains(guards, guard.pattern)) guards.push_back(guard.pattern);
  }
  unguarded = plan.unguarded;
  hidden.clear();
  for (const auto& step : plan.view.steps) {
    if (conceals(step) && step.target.is_within(plan.project))
      hidden.push_back(sys::relative_path(step.target, plan.project));
  }
  protects_git |= plan.protects_git;
  has_containers |= plan.engine.has_value();
  bounds = plan.undo.bounds;
}

void Setting::read(const boost::json::value& record) {
  project = restored(record.at("project"));
  guards = all_restored<Strings>(record.at("guards"));
  unguarded = all_restored<Strings>(record.at("unguarded"));
  protects_git = record.at("protects_git").as_bool();
  if (record.as_object().contains("hidden")) hidden = all_restored<Strings>(record.at("hidden"));
  if (!record.as_object().contains("git_directory")) return;
  git_directory = restored(record.at("git_directory"));
  has_containers = record.at("containers").as_bool();
  bounds = {record.at("undo_size").to_number<uint64_t>(), Milliseconds(record.at("undo_keep_ms").to_number<int64_t>())};
}

void Setting::write(boost::json::object& record) const {
  record["project"] = stored(project);
  record["git_directory"] = stored(git_directory);
  record["guards"] = all_stored(guards);
  record["unguarded"] = all_stored(unguarded);
  record["hidden"] = all_stored(hidden);
  record["protects_git"] = protects_git;
  record["containers"] = has_containers;
  record["undo_size"] = bounds.size;
  record["undo_keep_ms"] = bounds.keep.count();
}

bool Setting::guards_path(const std::string& path, bool is_directory,
                          const std::function<bool(const std::string&)>& will_exist) const {
  const std::string absolute = host_of(path);
  if (sys::is_within_any_glob(absolute, unguarded)) return false;
  if (sys::is_within_any_glob(absolute, guards)) return true;
  const bool is_outside = path.starts_with('/');
  if (protects_git && (is_outside ? configures_git(".git/" + sys::relative_path(path, git_directory), is_directory)
                                  : configures_git(path, is_directory) || configures_bare_repository(path, will_exist)))
    return true;
  // A link in place of a directory would redirect the protected paths below it.
  const auto is_above = [&](const std::string& pattern) {
    for (std::string above = sys::parent_path(pattern); above != "/" && !sys::is_within(project, above);
         above = sys::parent_path(above)) {
      if (!above.ends_with('*') && sys::matches_glob(above, absolute)) return true;
    }
    return false;
  };
  return !is_directory && std::ranges::any_of(guards, is_above);
}

}  // namespace hutch::history
