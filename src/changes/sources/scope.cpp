#include "changes/sources/scope.h"

#include <algorithm>

#include "changes/sources/stored_text.h"
#include "git/identity.h"
#include "hazards/git_files.h"
#include "hazards/table.h"
#include "sys/error.h"
#include "sys/glob.h"

namespace hutch::changes {

void Scope::follow(const ipc::Coverage& run) {
  Scope earlier = *this;
  static_cast<ipc::Coverage&>(*this) = run;
  for (const auto& [from, into] : {std::pair(&earlier.guards, &guards), {&earlier.other_places, &other_places}}) {
    for (const auto& one : *from) {
      if (!sys::contains(*into, one)) into->push_back(one);
    }
  }
  holds_settings |= earlier.holds_settings;
  protects_git |= earlier.protects_git;
  has_containers |= earlier.has_containers;
  if (identity.empty()) identity = git::identity_of(sys::Path(project), git::parse_here);
}

void Scope::check_identity(const std::string& name) const {
  // What a command has wrecked, or the user has removed, is there to be restored.
  if (!git::has_another_origin(identity, sys::Path(project))) return;
  throw sys::Error(sys::format(
      "{0} belongs to another repository that was at {1}; put that back, or see its changes with: hutch diff {0}",
      sys::shell_word(name), project));
}

void Scope::read(const boost::json::value& record) {
  const auto list = [&](const char* key) {
    const auto* found = record.as_object().if_contains(key);
    return found != nullptr ? all_restored<Strings>(*found) : Strings{};
  };
  project = restored(record.at("project"));
  guards = list("guards");
  unguarded = list("unguarded");
  hidden = list("hidden");
  other_places = list("other_places");
  protects_git = record.at("protects_git").as_bool();
  if (record.as_object().contains("identity")) identity = restored(record.at("identity"));
  const auto* holds = record.as_object().if_contains("holds_settings");
  // Records of the runs that held a short list of settings have that among their guards.
  holds_settings = (holds != nullptr ? holds->as_bool() : protects_git) ||
                   sys::contains(guards, sys::escape_glob(project + "/.envrc"));
  if (!record.as_object().contains("git_directory")) return;
  git_directory = restored(record.at("git_directory"));
  has_containers = record.at("containers").as_bool();
  bounds = {record.at("undo_size").to_number<uint64_t>(), Milliseconds(record.at("undo_keep_ms").to_number<int64_t>())};
}

void Scope::write(boost::json::object& record) const {
  record["project"] = stored(project);
  record["identity"] = stored(identity);
  record["git_directory"] = stored(git_directory);
  record["other_places"] = all_stored(other_places);
  record["guards"] = all_stored(guards);
  record["unguarded"] = all_stored(unguarded);
  record["hidden"] = all_stored(hidden);
  record["holds_settings"] = holds_settings;
  record["protects_git"] = protects_git;
  record["containers"] = has_containers;
  record["undo_size"] = bounds.size;
  record["undo_keep_ms"] = bounds.keep.count();
}

std::string Scope::path_of(const std::string& absolute) const {
  return sys::is_within(absolute, project) ? sys::relative_path(absolute, project) : absolute;
}

bool Scope::is_git_data(const std::string& path) const {
  if (path.starts_with('/') && !git_directory.empty() && sys::is_within(path, git_directory)) return true;
  for (size_t at = path.find(".git"); at != std::string::npos; at = path.find(".git", at + 1)) {
    if ((at == 0 || path[at - 1] == '/') && (at + 4 == path.size() || path[at + 4] == '/')) return true;
  }
  return false;
}

const std::string* Scope::hidden_above(const std::string& path) const {
  const auto found = std::ranges::find_if(hidden, [&](const auto& top) { return sys::is_within(path, top); });
  return found == hidden.end() ? nullptr : &*found;
}

bool Scope::is_hazard(const std::string& path, bool is_directory, const Side& side) const {
  const std::string absolute = host_of(path);
  const bool is_outside = path.starts_with('/');
  const auto has = [&](const std::string& other) { return side(other).exists(); };
  const bool is_hazardous_name =
      (holds_settings && !is_outside &&
       (!hazards::hazard_above(path).empty() ||
        (!is_directory && !hazards::hazard_above(path, true).empty() && S_ISLNK(side(path).mode)))) ||
      (protects_git &&
       (is_outside && is_git_data(path) && !git_directory.empty() && sys::is_within(path, git_directory)
            ? hazards::configures_git(".git/" + sys::relative_path(path, git_directory), is_directory)
            : hazards::configures_git(path, is_directory) || hazards::configures_bare_repository(path, has)));
  if (is_hazardous_name) return !hazards::is_lifted(absolute, unguarded);
  const auto is_at_or_above = [&](const std::string& pattern) {
    if (!sys::has_glob(pattern) && pattern.find('\\') == std::string::npos) {
      // A link in place of a folder would redirect the protected paths below it.
      return sys::is_within(absolute, pattern) || (!is_directory && sys::is_within(pattern, absolute));
    }
    if (sys::is_within_any_glob(absolute, {pattern})) return true;
    for (std::string above = sys::parent_path(pattern);
         !is_directory && above != "/" && !sys::is_within(project, above); above = sys::parent_path(above)) {
      if (!above.ends_with('*') && sys::matches_glob(above, absolute)) return true;
    }
    return false;
  };
  return std::ranges::any_of(guards, is_at_or_above) && !sys::is_within_any_glob(absolute, unguarded);
}

std::vector<SnapshotOptions::Root> Scope::roots() const {
  using Kind = SnapshotOptions::Root::Kind;
  std::vector<SnapshotOptions::Root> all{{".", project, Kind::work_tree}};
  if (!git_directory.empty()) all.push_back({git_directory, git_directory, Kind::git_directory});
  return all;
}

}  // namespace hutch::changes
