#include "history/changes.h"

#include <linux/openat2.h>
#include <sys/xattr.h>

#include <algorithm>

#include "plan/plan.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::history {
namespace {

// hutch writes a draft of held changes itself, and not every file system lets it make a device.
bool is_whiteout(const Draft& draft, const sys::Stat& status) {
  return draft.holds() ? S_ISFIFO(status.st_mode) : S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

bool is_placeholder(const Draft& draft, const sys::Stat& status) {
  return draft.holds() && S_ISREG(status.st_mode) && plan::marks_absence(status.st_mode) && status.st_size == 0;
}

bool is_opaque(int directory) {
  char value = 0;
  return ::fgetxattr(directory, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

std::optional<sys::Stat> inspect(const sys::Fd& directory, const std::string& name) {
  const auto status = directory ? sys::try_lstat(name, directory.get()) : std::nullopt;
  if (directory && !status && errno != ENOENT) sys::fail("inspect " + name);
  return status;
}

// The same directory in the project and in the upper layer. Either may be absent.
struct Sides {
  sys::Fd host;
  sys::Fd upper;
};

bool is_unchanged(const Sides& in, const std::string& name, const Change& change) {
  if (!change.host || !change.drafted) return !change.host && !change.drafted;
  if (change.host->st_mode != change.drafted->st_mode) return false;
  if (change.draft_is_directory()) return !change.replaces_directory;
  if (S_ISLNK(change.host->st_mode)) return sys::read_link(name, in.host.get()) == sys::read_link(name, in.upper.get());
  if (!S_ISREG(change.host->st_mode) || change.host->st_size != change.drafted->st_size) return false;
  constexpr int flags = O_RDONLY | O_NONBLOCK;
  return sys::same_bytes(sys::open_exact(name, flags, 0, in.host.get()).get(),
                         sys::open_exact(name, flags, 0, in.upper.get()).get());
}

// With `covered`, the host's entries don't show through, so those that the upper layer lacks are deleted.
void compare(const Draft& draft, const Sides& in, const std::string& prefix, bool covered,
             std::vector<Change>& changes) {
  if (prefix.size() > PATH_MAX) sys::fail(sys::format("read {}... in the draft", prefix.substr(0, 100)), ENAMETOOLONG);
  std::set<std::string> names;
  for (const sys::Fd* side : {&in.upper, covered ? &in.host : nullptr}) {
    if (side == nullptr || !*side) continue;
    for (auto& entry : sys::list_directory(".", side->get())) names.insert(std::move(entry.name));
  }
  for (const auto& name : names) {
    Change change{.path = prefix + name, .host = inspect(in.host, name), .drafted = inspect(in.upper, name)};
    if (change.drafted && is_whiteout(draft, *change.drafted)) change.drafted.reset();
    if (change.host && is_placeholder(draft, *change.host)) change.host.reset();
    Sides below;
    if (change.host_is_directory()) below.host = sys::open_exact(name, O_PATH | O_DIRECTORY, 0, in.host.get());
    if (change.draft_is_directory()) below.upper = sys::open_exact(name, O_RDONLY | O_DIRECTORY, 0, in.upper.get());
    const bool covers = covered || !below.upper || is_opaque(below.upper.get());
    change.replaces_directory = covers && below.host && below.upper;
    const bool only_leads_on = draft.holds() && below.host && below.upper;
    if (!only_leads_on && !is_unchanged(in, name, change)) changes.push_back(change);
    if (below.host || below.upper) compare(draft, below, change.path + "/", covers, changes);
  }
}

// A file that the host deleted leaves no trace but the time on a directory above it.
bool may_have_been_deleted(const Draft& draft, const std::string& path, const ExistedBefore& existed) {
  if (const auto known = existed ? existed(path) : std::nullopt) return *known;
  const std::string parent = sys::parent_path(path);
  const auto status = sys::try_lstat(sys::format("{}/{}", draft.project, parent));
  if (status && S_ISDIR(status->st_mode)) return sys::nanoseconds(status->st_ctim) > draft.began;
  const auto recorded = draft.identities.find(parent);
  return recorded == draft.identities.end() || recorded->second.in_conflict;
}

}  // namespace

std::vector<Change> find_changes(const Draft& draft) {
  const Sides top{.host = sys::open_exact(draft.project, O_PATH | O_DIRECTORY),
                  .upper = sys::try_open(AT_FDCWD, draft.upper(), O_RDONLY | O_DIRECTORY)};
  std::vector<Change> changes;
  compare(draft, top, "", false, changes);
  return changes;
}

void record_identities(Draft& draft, const std::vector<Change>& changes, const ExistedBefore& existed) {
  for (const auto& change : changes) {
    if (draft.identities.contains(change.path)) continue;
    Identity identity = Identity::of(change.host);
    // A directory that only gets a new mode merges with whatever the host did inside it.
    const bool merges = change.host_is_directory() && change.draft_is_directory() && !change.replaces_directory;
    identity.in_conflict =
        change.host ? !merges && identity.changed > draft.began : may_have_been_deleted(draft, change.path, existed);
    draft.identities.emplace(change.path, identity);
  }
}

Strings select_paths(const Draft& draft, const Strings& words, const std::vector<Change>& changes) {
  const std::string here = sys::current_directory();
  Strings paths;
  for (const auto& word : words) {
    const std::string absolute =
        sys::normal_path(sys::join_path(sys::is_within(here, draft.project) ? here : draft.project, word));
    if (!sys::is_within(absolute, draft.project))
      throw sys::Error(sys::format("{} is outside the project {}", word, draft.project));
    const Strings one{sys::relative_path(absolute, draft.project)};
    const bool has_change =
        std::ranges::any_of(changes, [&](const Change& change) { return is_selected(one, change.path); });
    if (!has_change && one[0] != "." && !sys::try_lstat(absolute) && !draft.identities.contains(one[0])) {
      throw sys::Error(sys::format("the draft has no change at {}; `hutch diff --stat {}` lists them", word,
                                   sys::shell_word(draft.name)));
    }
    paths.push_back(one[0]);
  }
  return paths;
}

bool is_selected(const Strings& paths, const std::string& path) {
  return paths.empty() ||
         std::ranges::any_of(paths, [&](const auto& named) { return named == "." || sys::is_within(path, named); });
}

}  // namespace hutch::history
