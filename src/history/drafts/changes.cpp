#include "history/drafts/changes.h"

#include "history/store/snapshot.h"
#include "sys/error.h"

namespace hutch::history {
namespace {

// The same directory in the project and in the upper layer. Either may be absent.
struct Sides {
  sys::Fd host;
  sys::Fd upper;
};

class Comparison {
 public:
  Comparison(const Draft& draft, bool with_same_files) : draft_(draft), with_same_files_(with_same_files) {
    for (const auto& [path, identity] : draft.identities) {
      if (identity.is_fresh) fresh_.emplace(path.substr(0, path.rfind('/') + 1), sys::base_name(path));
    }
  }

  void compare_root(const std::string& path) {
    const Sides top{.host = sys::open_exact(path == "." ? draft_.project : path, O_PATH | O_DIRECTORY),
                    .upper = sys::try_open(AT_FDCWD, draft_.upper_of(path), O_RDONLY | O_DIRECTORY)};
    compare(top, path == "." ? "" : path + "/", false);
  }

  Changes changes;

 private:
  // hutch writes a draft of held changes itself, and not every file system lets it make a device.
  [[nodiscard]] bool is_whiteout(const sys::Stat& status) const {
    return draft_.holds() ? S_ISFIFO(status.st_mode) : S_ISCHR(status.st_mode) && status.st_rdev == 0;
  }

  [[nodiscard]] bool is_placeholder(const sys::Stat& status) const {
    return draft_.holds() && S_ISREG(status.st_mode) && plan::marks_absence(status.st_mode) && status.st_size == 0;
  }

  static std::optional<sys::Stat> inspect(const sys::Fd& directory, const std::string& name) {
    const auto status = directory ? sys::try_lstat(name, directory.get()) : std::nullopt;
    if (directory && !status && errno != ENOENT) sys::fail("inspect " + name);
    return status;
  }

  // Either side may be changing, so what has just gone is no error.
  static sys::Fd open_if_there(const sys::Fd& directory, const std::string& name, int flags) {
    sys::Fd file = sys::try_open_exact(name, flags, directory.get());
    if (!file && errno != ENOENT) sys::fail("open " + name);
    return file;
  }

  static bool is_unchanged(const Sides& in, const std::string& name, const Change& change) {
    if (!change.host || !change.drafted) return !change.host && !change.drafted;
    if (change.host->st_mode != change.drafted->st_mode) return false;
    if (change.draft_is_directory()) return !change.replaces_directory;
    if (S_ISLNK(change.host->st_mode))
      return sys::read_link(name, in.host.get()) == sys::read_link(name, in.upper.get());
    if (!S_ISREG(change.host->st_mode) || change.host->st_size != change.drafted->st_size) return false;
    const sys::Fd one = open_if_there(in.host, name, O_RDONLY | O_NONBLOCK);
    const sys::Fd other = open_if_there(in.upper, name, O_RDONLY | O_NONBLOCK);
    return one && other && sys::same_bytes(one.get(), other.get());
  }

  [[nodiscard]] std::set<std::string> names_in(const Sides& in, const std::string& prefix, bool covered) const {
    std::set<std::string> names;
    for (const sys::Fd* side : {&in.upper, covered ? &in.host : nullptr}) {
      if (side == nullptr || !*side) continue;
      for (auto& entry : sys::list_directory(".", side->get())) names.insert(std::move(entry.name));
    }
    for (auto [fresh, end] = fresh_.equal_range(prefix); fresh != end; ++fresh) names.insert(fresh->second);
    return names;
  }

  // With `covered`, the host's entries don't show through, so those that the upper layer lacks are deleted.
  void compare(const Sides& in, const std::string& prefix, bool covered) {
    for (const auto& name : names_in(in, prefix, covered)) {
      const std::string path = prefix + name;
      Change change{
          .path = path, .host = inspect(in.host, name), .drafted = inspect(in.upper, name), .is_covered = covered};
      if (change.drafted && is_whiteout(*change.drafted)) change.drafted.reset();
      if (change.host && is_placeholder(*change.host)) change.host.reset();
      change.is_too_deep = is_too_deep(path);
      if (change.is_too_deep) {
        changes.push_back(std::move(change));
      } else {
        compare_entry(in, name, std::move(change));
      }
    }
  }

  void compare_entry(const Sides& in, const std::string& name, Change change) {
    Sides below;
    if (change.host_is_directory()) below.host = open_if_there(in.host, name, O_PATH | O_DIRECTORY);
    if (change.draft_is_directory()) below.upper = open_if_there(in.upper, name, O_RDONLY | O_DIRECTORY);
    const bool covers = change.is_covered || !below.upper || is_opaque(below.upper.get());
    change.replaces_directory = covers && below.host && below.upper;
    change.is_same = (draft_.holds() && below.host && below.upper) || is_unchanged(in, name, change);
    const std::string prefix = below.host || below.upper ? change.path + "/" : "";
    if (!change.is_same || (with_same_files_ && change.involves_a_file())) changes.push_back(std::move(change));
    if (!prefix.empty()) compare(below, prefix, covers);
  }

  const Draft& draft_;
  bool with_same_files_;
  std::multimap<std::string, std::string> fresh_;  // Names, by their directories.
};

// A file that the host deleted leaves no trace but the time on a directory above it.
bool may_have_been_deleted(const Draft& draft, const std::string& path, const ExistedBefore& existed) {
  const std::string parent = sys::parent_path(path);
  const auto status = sys::try_lstat(draft.host_of(parent));
  const auto recorded = draft.identities.find(parent);
  const bool is_suspect = status && S_ISDIR(status->st_mode)
                              ? sys::nanoseconds(status->st_ctim) > draft.began
                              : recorded == draft.identities.end() || recorded->second.in_conflict;
  return is_suspect && (existed ? existed(path) : std::nullopt).value_or(true);
}

}  // namespace

Changes find_changes(const Draft& draft, bool with_same_files) {
  Comparison comparison(draft, with_same_files);
  comparison.compare_root(".");
  if (!draft.git_directory.empty()) comparison.compare_root(draft.git_directory);
  return std::move(comparison.changes);
}

void record_identities(Draft& draft, const Changes& changes, const ExistedBefore& existed) {
  for (const auto& change : changes) {
    const auto [known, is_new] = draft.identities.try_emplace(change.path, Identity::of(change.host));
    Identity& identity = known->second;
    if (is_new) identity.era = draft.began;
    // More may be known now than when a live draft was first looked at.
    const bool is_doubtful =
        identity.mode == 0 && identity.in_conflict && identity.era == draft.began && identity.landed == 0;
    if (!is_new && !is_doubtful) continue;
    // A directory that only gets a new mode merges with whatever the host did inside it.
    const bool merges = change.host_is_directory() && change.draft_is_directory() && !change.replaces_directory;
    identity.in_conflict = identity.mode != 0 ? !merges && identity.changed > draft.began
                                              : may_have_been_deleted(draft, change.path, existed);
  }
}

bool is_in_conflict(const Draft& draft, const Change& change) {
  const Identity& was = draft.identities.at(change.path);
  const Identity now = Identity::of(change.host);
  if (was.in_conflict) return true;
  const bool same_content =
      now.mode == was.mode && now.inode == was.inode && now.size == was.size && now.modified == was.modified;
  // An interrupted apply may have removed the old entry, emptied or made a directory, or linked to this inode.
  if (draft.applying.contains(change.path)) {
    const bool was_removed = !change.host && (change.draft_is_directory() || S_ISDIR(was.mode));
    return !same_content && !was_removed && !change.host_is_directory();
  }
  if (change.host_is_directory() && change.draft_is_directory() && !change.replaces_directory)
    return now.mode != was.mode || now.inode != was.inode;
  return !same_content || now.changed != was.changed;
}

bool is_protected(const Draft& draft, const std::string& path, bool is_directory) {
  return draft.guards_path(path, is_directory, [&](const std::string& other) {
    return sys::try_lstat(draft.upper_of(other)) || sys::try_lstat(draft.host_of(other));
  });
}

bool is_protected(const Draft& draft, const Change& change) {
  return is_protected(draft, change.path, !change.involves_a_file());
}

}  // namespace hutch::history
