#include "mounts/commit_notices.h"

#include <algorithm>
#include <set>

namespace hutch::mounts {

Strings review_commits(const plan::Plan& plan, git::RunReview& git, const ipc::WatchRun& run, const Strings& waiting) {
  if (!git.has_changed()) return {};
  const auto in_work_tree = [&](Strings paths) {
    std::erase_if(paths, [&](const std::string& path) {
      return !sys::is_within(path, plan.project) ||
             sys::contains(sys::split(sys::relative_path(path, plan.project), '/'), ".git");
    });
    return paths;
  };
  Strings frozen(plan.git_help.hidden.begin(), plan.git_help.hidden.end());
  for (const auto& seen : run.before) {
    const auto holds_it = [&](const plan::MountStep& step) {
      return step.purpose == plan::Purpose::hold && seen.path.is_within(step.target);
    };
    if (std::ranges::none_of(plan.view.steps, holds_it)) frozen.push_back(seen.path);
  }
  Strings lines;
  for (const auto& path : git.left_behind(in_work_tree(frozen))) {
    lines.push_back(
        sys::format("HEAD moved, but the protected file {} kept its old content; review the change, then run: git "
                    "restore --source HEAD -- {}",
                    path, sys::shell_word(path)));
  }
  // Git overwrites an ignored file without a word.
  Strings masked;
  for (const auto& step : plan.view.steps) {
    if (step.purpose == plan::Purpose::mask) masked.push_back(step.target);
  }
  masked = in_work_tree(masked);
  const Strings added = masked.empty() ? Strings{} : git.committed_since((run.began / 1'000'000'000) - 1, masked);
  for (const auto& path : std::set(added.begin(), added.end())) {
    lines.push_back(sys::format(
        "{0} was committed without its secrets, and a checkout or merge of that commit would overwrite yours; copy it "
        "to a safe place, then see: git log --all -- {0}",
        sys::shell_word(path)));
  }
  if (!git.differing(in_work_tree(waiting)).empty()) {
    lines.emplace_back(
        "until you land them, git on the host shows the old versions as changes, and `git commit -a` there would "
        "commit them; `git stash` would land the new ones unread");
  }
  if (git.failed) lines.emplace_back("git could not read the repository after the run; review it before you run git");
  if (git.has_moved()) lines.insert(lines.end(), plan.commit_notices.begin(), plan.commit_notices.end());
  return lines;
}

}  // namespace hutch::mounts
