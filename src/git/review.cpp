#include "git/review.h"

#include "sys/format.h"

namespace hutch::git {
namespace {

std::string read_line(const std::string& path) {
  return std::string(sys::trim(sys::try_read_file(path, 4096).value_or("")));
}

bool is_object_id(const std::string& text) {
  return (text.size() == 40 || text.size() == 64) && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace

RunReview::RunReview(Repository repository, sys::Path work_tree, ConfinedRunner run)
    : repository_(std::move(repository)), work_tree_(std::move(work_tree)), run_(std::move(run)) {
  if (repository_.directory.empty()) return;
  start_ = position();
  if (start_.branch_tip.empty())
    packed_refs_ = sys::try_open(AT_FDCWD, repository_.common / "packed-refs", O_RDONLY | O_NONBLOCK);
}

RunReview::Position RunReview::position() const {
  Position now{.head = read_line(repository_.directory / "HEAD"),
               .index = sys::try_lstat(repository_.directory / "index").value_or(sys::Stat{})};
  now.branch_tip = now.head.starts_with("ref: ") ? read_line(repository_.common / now.head.substr(5)) : now.head;
  // With reftable, HEAD names no branch. The list of tables changes with every ref instead.
  if (now.head == "ref: refs/heads/.invalid") now.branch_tip = read_line(repository_.common / "reftable/tables.list");
  return now;
}

bool RunReview::has_changed() const {
  if (repository_.directory.empty()) return false;
  const Position now = position();
  return now.head != start_.head || now.branch_tip != start_.branch_tip ||
         !sys::is_same_version(now.index, start_.index);
}

std::string RunReview::old_commit() const {
  if (is_object_id(start_.branch_tip)) return start_.branch_tip;
  if (start_.head == "ref: refs/heads/.invalid") {
    const auto logged = run_({"git", "rev-parse", "-q", "--verify", sys::format("HEAD@{{{}}}", began_ - 1)});
    const std::string id(sys::trim(logged.value_or("")));
    return is_object_id(id) ? id : "";
  }
  if (!packed_refs_ || !start_.head.starts_with("ref: ")) return "";
  for (const auto& line : sys::split(
           sys::try_read_file(sys::descriptor_path(packed_refs_.get()), 256 * sys::mebibyte).value_or(""), '\n')) {
    std::string id = line.substr(0, line.find(' '));
    if (is_object_id(id) && line.substr(id.size()) == start_.head.substr(4)) return id;
  }
  return "";
}

Strings RunReview::ask(Strings arguments, const Strings& paths) {
  arguments.insert(arguments.begin() + 1, "-z");
  arguments.insert(arguments.begin(), {"git", "--literal-pathspecs", "--no-optional-locks", "--no-replace-objects",
                                       "-c", "core.fsmonitor=false"});
  arguments.emplace_back("--");
  arguments.insert(arguments.end(), paths.begin(), paths.end());
  if (const auto answer = run_(arguments)) return sys::split(*answer, '\0');
  failed = true;
  return {};
}

Strings RunReview::differing(const Strings& paths) {
  return paths.empty() ? Strings{} : ask({"diff", "--name-only", "--no-ext-diff", "--no-renames"}, paths);
}

Strings RunReview::committed_since(int64_t seconds, const Strings& paths) {
  return ask({"log", "--all", "--name-only", "--format=", "--diff-filter=A", "--no-renames", "--no-show-signature",
              sys::format("--max-age={}", seconds)},
             paths);
}

Strings RunReview::left_behind(const Strings& paths) {
  const std::string old = paths.empty() ? "" : old_commit();
  const Position now = position();
  if (paths.empty() || (old.empty() && now.head == start_.head && now.branch_tip == start_.branch_tip)) return {};
  Strings candidates = old.empty() ? paths : ask({"diff-tree", "-r", "--name-only", old, "HEAD"}, paths);
  if (candidates.empty()) return {};
  Strings stale = ask({"diff", "--name-only", "--no-ext-diff", "--no-renames", "HEAD"}, candidates);
  for (auto& path : stale) path = sys::join_path(work_tree_, path);
  return stale;
}

}  // namespace hutch::git
