#include "history/drafts/git_landing.h"

#include <algorithm>

namespace hutch::history {
namespace {

// Git writes these in passing, and either side's will do.
bool is_incidental(const Change& change) {
  return sys::is_one_of(sys::base_name(change.path),
                        {"FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "AUTO_MERGE", "gc.log"});
}

bool adds_objects(const Change& change) {
  const bool is_their_folder =
      change.draft_is_directory() && !change.host &&
      ((change.path + "/").find("/objects/") != std::string::npos || change.path.ends_with("/lfs"));
  return is_their_folder || (change.drafted && S_ISREG(change.drafted->st_mode) && is_git_object(change.path));
}

std::string as_ref_part(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, '-');
  return text;
}

// Git can't have both `a` and `a/b`.
bool clashes(const git::Refs& refs, const std::string& name) {
  return std::ranges::any_of(refs, [&](const auto& ref) {
    return ref.first != name && (sys::is_within(ref.first, name) || sys::is_within(name, ref.first));
  });
}

std::string describe_landing(const std::string& ref, const std::string& place) {
  const auto shown = [](const std::string& name) { return name.starts_with("refs/heads/") ? name.substr(11) : name; };
  return ref == place ? sys::format("the draft's {} has landed", shown(ref))
                      : sys::format("the draft's commits on {} are on the branch {}", shown(ref), shown(place));
}

}  // namespace

GitLanding::GitLanding(const Draft& draft, Bases& bases, Workbench& bench, const std::vector<const Change*>& changes)
    : draft_(draft) {
  if (draft.holds()) return;
  std::map<std::string, std::vector<const Change*>> by_repository;
  std::map<std::string, std::string> repository_of;  // By folder.
  for (const Change* change : changes) {
    if (!is_git_data(change->path) || is_protected(draft, *change)) continue;
    const auto [known, is_new] = repository_of.try_emplace(sys::parent_path(change->path));
    if (is_new) known->second = git_directory_of(draft, known->first + "/HEAD");
    if (!known->second.empty()) by_repository[known->second].push_back(change);
  }
  for (const auto& [directory, own] : by_repository) {
    const bool is_diverged = has_diverged(own);
    Differences differences;
    for (const Change* change : own) {
      const bool can_land =
          !is_diverged && (!is_in_conflict(draft, *change) || (change->draft_is_directory() && !change->host));
      fates_[change] = adds_objects(*change) || can_land ? Fate::lands : Fate::stays_out;
      if (is_diverged && change->involves_a_file() && !is_git_object(change->path)) {
        differences.push_back(
            {change->path, bases.of(*change).value_or(change->on_host(draft)), change->in_draft(draft)});
      }
    }
    if (is_diverged) place_refs(bench, directory, differences);
  }
}

bool GitLanding::has_diverged(const std::vector<const Change*>& changes) const {
  return std::ranges::any_of(changes, [&](const Change* change) {
    if (is_git_object(change->path) || is_incidental(*change)) return false;
    if (change->involves_a_file() && is_in_conflict(draft_, *change)) return true;
    if (!change->path.ends_with("/index")) return false;
    // An index belongs to its HEAD, which the host can move to another branch without touching a file of the draft's.
    const std::string head = sys::parent_path(change->path) + "/HEAD";
    const int64_t era = draft_.identities.at(change->path).era;
    return !draft_.identities.contains(head) &&
           sys::nanoseconds(sys::try_lstat(draft_.host_of(head)).value_or(sys::Stat{}).st_ctim) >
               (era != 0 ? era : draft_.began);
  });
}

void GitLanding::place_refs(Workbench& bench, const std::string& directory, const Differences& differences) {
  const sys::HostFiles files;
  const sys::Path on_host(draft_.host_of(directory));
  git::Refs refs = git::read_refs(files, on_host);
  const std::vector<git::WorkTree> work_trees = git::work_trees_of(files, on_host);
  std::vector<MovedRef> moved = moved_refs(draft_, directory, differences);
  std::erase_if(moved, [&](const MovedRef& ref) {
    return ref.after.empty() || (refs.contains(ref.name) && refs[ref.name] == ref.after);
  });
  const std::string where = directory == ".git" || directory == draft_.git_directory ? "" : " in " + directory;
  notes.push_back(sys::format("the host has used git{} meanwhile, so its HEAD and index stay as they are", where));
  if (moved.empty()) return;

  const Commits commits(bench, {on_host, draft_.upper_of(directory)}, moved[0].after);
  const auto can_take = [&](const std::string& name, const std::string& id) {
    return !clashes(refs, name) && std::ranges::count(work_trees, name, &git::WorkTree::branch) == 0 &&
           (!refs.contains(name) || (!name.starts_with("refs/tags/") && commits.is_ancestor(refs[name], id)));
  };
  for (const auto& [name, before, id] : moved) {
    std::string place = name;
    const bool is_own_place = name != "HEAD" && name != "refs/stash" && can_take(name, id);
    if (!is_own_place && name.starts_with("refs/remotes/")) continue;  // The next fetch brings it.
    const bool is_checked_out = std::ranges::count(work_trees, name, &git::WorkTree::branch) > 0;
    const std::string stem = sys::format("refs/{}/hutch{}{}{}", name.starts_with("refs/tags/") ? "tags" : "heads",
                                         refs.contains("refs/heads/hutch") ? "-" : "/", as_ref_part(draft_.name),
                                         is_checked_out ? "" : "-" + as_ref_part(sys::base_name(name)));
    for (int number = 1; !is_own_place && (number == 1 || !can_take(place, id)); ++number)
      place = number == 1 ? stem : sys::format("{}-{}", stem, number);
    refs[place] = id;
    refs_.push_back({directory, place, id});
    if (!name.starts_with("refs/remotes/")) notes.push_back(describe_landing(name, place) + where);
  }
}

GitLanding::Fate GitLanding::fate_of(const Change& change) const {
  const auto found = fates_.find(&change);
  return found == fates_.end() ? Fate::ordinary : found->second;
}

Strings GitLanding::ref_files() const {
  Strings paths;
  for (const auto& ref : refs_) paths.push_back(ref.directory + "/" + ref.name);
  return paths;
}

void GitLanding::write_refs(Lander& lander) const {
  for (const auto& ref : refs_) write_ref(lander, sys::Path(draft_.host_of(ref.directory)), ref.name, ref.id);
}

}  // namespace hutch::history
