#include "changes/review/review.h"

#include <algorithm>
#include <deque>

#include "changes/land/carry.h"
#include "changes/tree/stored_files.h"
#include "git/ignore.h"
#include "sys/file_tree.h"
#include "sys/format.h"

namespace hutch::changes {
namespace {

class IgnoredPaths {
 public:
  IgnoredPaths(const Scope& scope, const sys::FileTree& after) : project_(scope.project), after_(after) {}

  // The topmost folder above `path` that is ignored, with a slash; or the file itself; or nothing.
  std::string top_of(const std::string& path) {
    const Folder& folder = folder_at(sys::parent_path(path));
    const sys::Path absolute = project_ / path;
    if (folder.top.empty() && !folder.rules->after.is_ignored(absolute, false)) return "";
    if (folder.rules->after.has_tracked(absolute) || folder.rules->before.has_tracked(absolute)) return "";
    return folder.top.empty() ? path : folder.top;
  }

 private:
  struct Rules {
    git::Disposables before;
    git::Disposables after;
  };

  struct Folder {
    Rules* rules;
    std::string top;
  };

  const Folder& folder_at(const std::string& path) {
    if (const auto known = folders_.find(path); known != folders_.end()) return known->second;
    const sys::Path absolute = project_ / path;
    Folder folder = path == "." ? Folder{} : folder_at(sys::parent_path(path));
    if (folder.rules != nullptr && folder.top.empty() && folder.rules->after.is_ignored(absolute, true))
      folder.top = path + "/";
    if (path == "." || (folder.top.empty() && host_.inspect(absolute / ".git").error == 0))
      folder.rules = &rules_.emplace_back(Rules{{host_, absolute}, {after_, absolute}});
    return folders_[path] = folder;
  }

  sys::Path project_;
  sys::HostFiles host_;
  const sys::FileTree& after_;
  std::deque<Rules> rules_;
  std::map<std::string, Folder> folders_;
};

bool is_worth_showing(const Change& change) { return change.involves_a_file() || change.after.gap == Gap::too_deep; }

bool is_protected(const Draft& draft, const Overlay& overlay, const std::string& path, bool is_directory) {
  return draft.is_hazard(path, is_directory, [&](const std::string& other) {
    const Entry drafted = overlay.at(other);
    return drafted.exists() ? drafted : Entry::at(draft.host_of(other));
  });
}

}  // namespace

Differences as_differences(ChangeSet changes) {
  Differences all;
  for (; !changes.empty(); changes.pop_front()) {
    if (is_worth_showing(changes.front())) all.push_back({std::move(changes.front())});
  }
  return all;
}

Differences pending_differences(const Overlay& overlay) {
  Differences all;
  overlay.visit_pending([&](Change change) {
    if (is_worth_showing(change)) all.push_back({std::move(change)});
  });
  std::ranges::sort(all, {}, &Change::path);
  return all;
}

Review sort_for_review(const ContentStore& store, const Scope& scope, Differences differences, const Side& after,
                       const Selection& selection, bool shows_all) {
  Review review;
  Differences last;
  const StoredFiles files(store, [&](const std::string& path) { return after(scope.path_of(path)); });
  IgnoredPaths ignored(scope, files);
  const auto is_git_data = [&](const std::string& path) { return scope.is_git_data(path); };
  for (; !differences.empty(); differences.pop_front()) {
    Difference& one = differences.front();
    if (!selection.includes(one.path)) continue;
    const auto is_named_within = [&](const std::string& top) {
      return selection.has_reviewed(one.path, [&](const std::string& named) { return (named + "/").starts_with(top); });
    };
    if (is_git_data(one.path)) {
      // git apply refuses paths in .git, so they appear only when named.
      const bool is_named = !selection.named.contains(".") && selection.has_reviewed(one.path, is_git_data);
      (is_named ? last : review.git_data).push_back(std::move(one));
      continue;
    }
    const std::string top = one.is_protected || one.path.starts_with('/') ? "" : ignored.top_of(one.path);
    // An edit of a file such as .env is no build output.
    const bool is_edit =
        top == one.path && (sys::base_name(top) == ".gitignore" ||
                            (one.before.is_file() && !store.is_binary(one.before) && !store.is_binary(one.after)));
    (top.empty()                                    ? review.shown
     : shows_all || is_edit || is_named_within(top) ? last
                                                    : review.ignored[top])
        .push_back(std::move(one));
  }
  std::ranges::move(last, std::back_inserter(review.shown));
  return review;
}

Review review_of_draft(const ContentStore& store, const Draft& draft, const Overlay& overlay, Differences differences,
                       const Selection& selection, bool shows_all, Strings& notes) {
  std::erase_if(differences, [&](const Change& change) {
    if (change.after.gap == Gap::too_deep)
      notes.push_back(sys::format("{:.60}... is nested too deeply to be shown or to land", change.path));
    return change.after.gap == Gap::too_deep;
  });

  for (auto& one : differences) {
    Selection named;
    if (draft.is_held) named.named.insert(one.path);
    one.is_protected = is_protected(draft, overlay, one.path, false);
    one.remark = objection_to(draft, overlay, one, named);
    if (draft.is_git_data(one.path) && !one.is_protected) continue;
    const Entry host = Entry::at(draft.host_of(one.path));
    if (!store.are_same(host, one.before) && !store.are_same(host, one.after) &&
        !(draft.is_held && host.is_directory()))
      one.remark = changed_on_host;
    if (sys::contains(draft.superseded, one.path)) one.remark = "a later run dropped this change";
  }
  if (!draft.is_held)
    return sort_for_review(store, draft, std::move(differences), overlay.side(), selection, shows_all);
  std::erase_if(differences, [&](const Difference& one) { return !selection.includes(one.path); });
  return {.shown = std::move(differences)};
}

std::string objection_to(const Draft& draft, const Overlay& overlay, const Change& change, const Selection& selection) {
  const Entry& after = change.after;
  if (after.exists() && !after.is_file() && !after.is_directory()) return "it is a device, socket or FIFO";
  if (after.is_regular() && (after.mode & (S_ISUID | S_ISGID)) != 0) return "it is setuid or setgid";
  if (selection.accepted.contains(change.path) && after.changed > selection.asked_at)
    return "the draft changed it while you were choosing";
  // A folder runs nothing, and what is in it is judged by itself.
  if (!change.involves_a_file() || (!draft.is_held && !is_protected(draft, overlay, change.path, false))) return "";
  if (selection.spares_protected) return "it is protected, so only a person can land it, with `hutch apply`";
  const auto guards_folder = [&](const std::string& path) { return is_protected(draft, overlay, path, true); };
  const bool leads_to_named = after.is_directory() && selection.leads_on(change.path);
  return leads_to_named || selection.has_reviewed(change.path, guards_folder)
             ? ""
             : "it is protected; review it, then name it to land it";
}

void check_named(const Draft& draft, const Selection& selection, const Overlay& overlay) {
  for (const auto& path : selection.named) {
    if (!sys::try_lstat(draft.host_of(path)) && !draft.is_applied && !overlay.has_touched(path)) {
      throw sys::Error(sys::format("the draft has no change at {}; `hutch diff --stat {}` lists them", path,
                                   sys::shell_word(draft.name)));
    }
  }
}

std::string describe_group(const std::string& name, const Differences& members) {
  if (!name.ends_with('/')) return name;
  uint64_t bytes = 0;
  for (const auto& one : members) bytes += one.after.is_file() ? one.after.size : 0;
  return sys::format("{} ({}, {})", name, sys::counted(members.size(), "file"), sys::size_text(bytes));
}

}  // namespace hutch::changes
