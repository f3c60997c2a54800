#include "changes/review/selection.h"

#include <algorithm>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

bool has_below(const std::set<std::string>& paths, const std::string& directory) {
  const auto next = paths.lower_bound(directory + "/");
  return next != paths.end() && next->starts_with(directory + "/");
}

bool any_at_or_above(const std::string& path, const std::function<bool(const std::string&)>& test) {
  for (std::string at = path; at != "." && at != "/"; at = sys::parent_path(at)) {
    if (test(at)) return true;
  }
  return false;
}

}  // namespace

Selection::Selection(const Scope& scope, const Strings& words) {
  const std::string here = words.empty() ? "" : sys::real_path(".").value_or("/");
  for (const auto& word : words) {
    const std::string absolute =
        sys::normal_path(sys::join_path(sys::is_within(here, scope.project) ? here : scope.project, word));
    const bool has_outside_git = !scope.git_directory.empty();
    if (sys::is_within(absolute, scope.project)) {
      // In a linked worktree, `.git` stands for what it points to as well.
      const std::string& path = *named.insert(sys::relative_path(absolute, scope.project)).first;
      if (has_outside_git && (path == ".git" || path == ".")) named.insert(scope.git_directory);
    } else if ((has_outside_git && sys::is_within(absolute, scope.git_directory)) ||
               std::ranges::any_of(scope.other_places,
                                   [&](const auto& place) { return sys::is_within(absolute, place); })) {
      named.insert(absolute);
    } else {
      throw sys::Error(sys::format("{} is outside the project {}", word, scope.project));
    }
  }
}

bool Selection::includes(const std::string& path, bool holds_others) const {
  if (!declined.empty() && !accepted.contains(path) &&
      (any_at_or_above(path, [&](const std::string& at) { return declined.contains(at); }) ||
       (holds_others && has_below(declined, path))))
    return false;
  return named.empty() || named.contains(".") ||
         any_at_or_above(path, [&](const std::string& at) { return named.contains(at); });
}

bool Selection::leads_on(const std::string& path) const { return has_below(named, path) || has_below(accepted, path); }

// Naming `.` or `.git` doesn't name what is protected inside them.
bool Selection::has_reviewed(const std::string& path,
                             const std::function<bool(const std::string&)>& is_protected) const {
  return accepted.contains(path) || any_at_or_above(path, [&](const std::string& at) {
           return named.contains(at) && (at == path || is_protected(at));
         });
}

}  // namespace hutch::changes
