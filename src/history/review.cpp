#include "history/review.h"

#include <algorithm>
#include <deque>

#include "git/ignore.h"

namespace hutch::history {
namespace {

class IgnoredPaths {
 public:
  IgnoredPaths(const Setting& setting, const sys::FileTree& after) : project_(setting.project), after_(after) {}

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

}  // namespace

Review sort_for_review(const Setting& setting, Differences differences, const sys::FileTree& after,
                       const Selection& selection, bool shows_all) {
  Review review;
  Differences last;
  IgnoredPaths ignored(setting, after);
  for (auto& one : differences) {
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
    const std::string top = one.is_protected ? "" : ignored.top_of(one.path);
    // An edit of a file such as .env is no build output.
    const bool is_edit =
        top == one.path && (sys::base_name(top) == ".gitignore" ||
                            (one.before.is_file() && !one.before.is_binary() && !one.after.is_binary()));
    (top.empty()                                    ? review.shown
     : shows_all || is_edit || is_named_within(top) ? last
                                                    : review.ignored[top])
        .push_back(std::move(one));
  }
  std::ranges::move(last, std::back_inserter(review.shown));
  return review;
}

}  // namespace hutch::history
