#include "supervisor/git_review.h"

#include <sched.h>

#include "sys/error.h"
#include "sys/path.h"

namespace hutch::supervisor {
namespace {

constexpr std::string_view gitlink_mode = "160000";

std::string read_line(const std::string& path) {
  return std::string(sys::trim(sys::try_read_file(path, 4096).value_or("")));
}

bool is_object_id(const std::string& text) {
  return text.size() >= 40 && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

protocol::Plan read_only_copy(protocol::Plan plan) {
  using Kind = protocol::MountStep::Kind;
  std::erase_if(plan.view.steps, [](const auto& step) {
    const bool granted_device = step.devices && !step.origin.starts_with("profile");
    return step.label == "socket" || granted_device || (step.kind == Kind::bind && !sys::try_lstat(step.source));
  });
  for (auto& step : plan.view.steps) {
    step.read_only |= step.kind == Kind::bind;
    step.optional |= step.kind == Kind::rebind || step.kind == Kind::hide;
  }
  plan.network = {};
  plan.process.namespaces |= CLONE_NEWNET;
  plan.process.filter = protocol::SyscallFilter::standard;
  plan.process.sockets.clear();
  plan.process.wrapper.clear();
  plan.process.killer.clear();
  return plan;
}

}  // namespace

GitReview::GitReview(const protocol::Plan& plan) : plan_(plan) {
  if (plan.git_directory.empty()) return;
  start_ = position();
  if (start_.branch_tip.empty())
    packed_refs_ = sys::try_open(AT_FDCWD, plan.git_common_directory + "/packed-refs", O_RDONLY | O_NONBLOCK);
}

GitReview::Position GitReview::position() const {
  Position now{.head = read_line(plan_.git_directory + "/HEAD"),
               .index = sys::try_lstat(plan_.git_directory + "/index").value_or(sys::Stat{})};
  now.branch_tip =
      now.head.starts_with("ref: ") ? read_line(plan_.git_common_directory + "/" + now.head.substr(5)) : now.head;
  return now;
}

bool GitReview::has_changed() const {
  if (plan_.git_directory.empty()) return false;
  const Position now = position();
  return now.head != start_.head || now.branch_tip != start_.branch_tip ||
         !sys::is_same_version(now.index, start_.index);
}

std::string GitReview::old_commit() const {
  if (is_object_id(start_.branch_tip)) return start_.branch_tip;
  if (!packed_refs_ || !start_.head.starts_with("ref: ")) return "";
  for (const auto& line : sys::split(
           sys::try_read_file(sys::descriptor_path(packed_refs_.get()), 256 * sys::mebibyte).value_or(""), '\n')) {
    std::string id = line.substr(0, line.find(' '));
    if (is_object_id(id) && line.substr(id.size()) == start_.head.substr(4)) return id;
  }
  return "";
}

Strings GitReview::ask(Strings arguments, const Strings& paths) {
  arguments.insert(arguments.begin() + 1, "-z");
  arguments.insert(arguments.begin(), {"git", "--literal-pathspecs", "--no-optional-locks", "--no-replace-objects",
                                       "-c", "core.fsmonitor=false"});
  arguments.emplace_back("--");
  arguments.insert(arguments.end(), paths.begin(), paths.end());
  try {
    if (!sandbox_) sandbox_.emplace(read_only_copy(plan_));
    const protocol::Captured answer = sandbox_->run(arguments, std::chrono::seconds(10));
    if (answer.succeeded()) return sys::split(answer.output, '\0');
  } catch (const sys::Error&) {
    sandbox_.reset();
  }
  failed = true;
  return {};
}

Strings GitReview::tracked_within(const Strings& paths) {
  Strings tracked = paths.empty() || plan_.git_directory.empty() ? Strings{} : ask({"ls-files"}, paths);
  for (auto& path : tracked) path = sys::join_path(plan_.project, path);
  return tracked;
}

Strings GitReview::new_gitlinks() {
  Strings found;
  const std::string old = old_commit();
  if (old.empty()) {
    for (const auto& entry : ask({"ls-files", "--stage"})) {
      if (entry.starts_with(gitlink_mode))
        found.push_back(sys::join_path(plan_.project, entry.substr(entry.find('\t') + 1)));
    }
    return found;
  }
  // Pairs of ":OLD_MODE NEW_MODE ..." and a path.
  const Strings fields = ask({"diff-index", "--cached", "--raw", "--no-renames", "--ignore-submodules=none", old});
  for (size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (fields[i].find(gitlink_mode) == 8) found.push_back(sys::join_path(plan_.project, fields[i + 1]));
  }
  return found;
}

Strings GitReview::left_behind(const Strings& paths) {
  const std::string old = old_commit();
  const Position now = position();
  if (paths.empty() || (old.empty() && now.head == start_.head && now.branch_tip == start_.branch_tip)) return {};
  Strings candidates = old.empty() ? paths : ask({"diff-tree", "-r", "--name-only", old, "HEAD"}, paths);
  if (candidates.empty()) return {};
  Strings stale = ask({"diff", "--name-only", "--no-ext-diff", "--no-renames", "HEAD"}, candidates);
  for (auto& path : stale) path = sys::join_path(plan_.project, path);
  return stale;
}

}  // namespace hutch::supervisor
