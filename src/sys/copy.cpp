#include "sys/copy.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>

#include "sys/error.h"
#include "sys/format.h"
#include "sys/path.h"
#include "sys/text.h"
#include "sys/walk.h"

namespace hutch::sys {
namespace {

// NFS and some others take no flags for a rename.
bool refuses_flags(int code) { return code == EINVAL || code == ENOSYS || code == EOPNOTSUPP; }

class TreeCopy {
 public:
  TreeCopy(int to_parent, const std::string& to, const CopyOptions& options)
      : top_(to_parent), name_(to), options_(options) {}

  bool visit(const Found& found) {
    if (found.path != "." && options_.skips && options_.skips(found.path)) return false;
    if (found.is_too_deep) {
      throw Error(format("{:.60}... is nested over {} levels or {} bytes deep; remove it", found.path, most_levels,
                         most_path_bytes));
    }
    const std::string action = "copy " + (found.path == "." ? found.name : found.path);
    const int parent = folders_.empty() ? top_ : folders_.back().get();
    const std::string& name = folders_.empty() ? name_ : found.name;
    const Stat& status = found.status;
    if (found.is_directory()) {
      must(action, ::mkdirat, parent, name.c_str(), 0700);
      return true;
    }
    if (S_ISREG(status.st_mode)) {
      copy_file(found, parent, name, action);
      return false;
    }
    if (S_ISLNK(status.st_mode)) {
      if (const auto target = read_link(found.name, found.parent))
        must(action, ::symlinkat, target->c_str(), parent, name.c_str());
    } else {
      must(action, ::mknodat, parent, name.c_str(), status.st_mode, status.st_rdev);
    }
    if (options_.keeps_owners)
      attempt(::fchownat, parent, name.c_str(), status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW);
    return false;
  }

  void enter(const Found& found, std::vector<DirectoryEntry>& entries) {
    // While git is at work, its objects must be no older than its refs.
    std::ranges::stable_partition(entries, [](const auto& entry) { return entry.name != "objects"; });
    const bool is_top = folders_.empty();
    folders_.push_back(
        open_exact(is_top ? name_ : found.name, O_RDONLY | O_DIRECTORY, 0, is_top ? top_ : folders_.back().get()));
  }

  void leave(const Found& found, int opened) {
    copy_attributes(opened, folders_.back().get(), found.status);
    folders_.pop_back();
  }

 private:
  void copy_file(const Found& found, int parent, const std::string& name, const std::string& action) {
    const Fd source = try_open_exact(found.name, O_RDONLY | O_NONBLOCK | O_NOCTTY, found.parent);
    if (!source && errno == ENOENT && !folders_.empty()) return;
    if (!source) fail(action);
    const Stat status = stat_of(source.get());
    if (!S_ISREG(status.st_mode)) fail(action, EINVAL);
    if (status.st_nlink > 1 && !folders_.empty()) {
      const auto [first, is_new] = linked_.try_emplace(status.st_ino, found.path);
      if (!is_new && ::linkat(folders_[0].get(), first->second.c_str(), parent, name.c_str(), 0) == 0) return;
    }
    const Fd copy(must(action, ::openat, parent, name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    copy_bytes(source.get(), copy.get(), status.st_size, action);
    copy_attributes(source.get(), copy.get(), status);
  }

  // The owner first, since changing it clears the others.
  void copy_attributes(int from, int to, const Stat& status) const {
    if (options_.keeps_owners) must("copy an owner", ::fchown, to, status.st_uid, status.st_gid);
    std::string names(std::max<ssize_t>(::flistxattr(from, nullptr, 0), 0), '\0');
    if (!names.empty()) names.resize(std::max<ssize_t>(::flistxattr(from, names.data(), names.size()), 0));
    for (const auto& name : split(names, '\0')) {
      if (!options_.keeps_owners && !name.starts_with("user.")) continue;
      std::string value(65536, '\0');
      const ssize_t size = ::fgetxattr(from, name.c_str(), value.data(), value.size());
      if (size >= 0 && ::fsetxattr(to, name.c_str(), value.data(), size, 0) == -1 && name.starts_with("user.") &&
          errno != EOPNOTSUPP)
        fail("copy the attribute " + name);
    }
    must("copy a mode", ::fchmod, to, status.st_mode & (options_.keeps_owners ? 07777 : 01777));
    must("copy a time", ::futimens, to, std::array{status.st_atim, status.st_mtim}.data());
  }

  int top_;
  const std::string& name_;
  const CopyOptions& options_;
  std::vector<Fd> folders_;
  std::map<ino_t, std::string> linked_;
};

}  // namespace

void copy_bytes(int from, int to, off_t size, const std::string& action) {
  constexpr off_t least_shared_bytes = 65536;
  const bool is_small = size < least_shared_bytes;
  if (is_small || ::ioctl(to, FICLONE, from) != 0) {
    for (off_t at = 0; at < size && (is_small || (at = ::lseek(from, at, SEEK_DATA)) != -1);) {
      const off_t end = is_small ? size : std::min(size, ::lseek(from, at, SEEK_HOLE));
      if (!is_small) must(action, ::lseek, to, at, SEEK_SET);
      while (at < end && must(action, ::sendfile, to, from, &at, end - at) > 0) {
      }
      if (at != end) break;
    }
  }
  if (!is_small) must(action, ::ftruncate, to, std::min(size, stat_of(from).st_size));
}

void copy_tree(int from_parent, const std::string& from, int to_parent, const std::string& to,
               const CopyOptions& options) {
  if (!try_lstat(from, from_parent)) fail("copy " + from);
  TreeCopy copy(to_parent, to, options);
  Walker{.visit = [&](const Found& found) { return copy.visit(found); },
         .enter = [&](const Found& found, int, auto& entries) { copy.enter(found, entries); },
         .leave = [&](const Found& found, int opened) { copy.leave(found, opened); }}
      .walk(from_parent, from, ".");
}

int rename_to_free_name(int from_parent, const std::string& from, int to_parent, const std::string& to) {
  if (attempt(::renameat2, from_parent, from.c_str(), to_parent, to.c_str(), RENAME_NOREPLACE) == 0) return 0;
  if (!refuses_flags(errno)) return errno;
  if (try_lstat(to, to_parent)) return EEXIST;
  return attempt(::renameat, from_parent, from.c_str(), to_parent, to.c_str()) == 0 ? 0 : errno;
}

void move_tree(int from_parent, const std::string& from, int to_parent, const std::string& to) {
  const int error = rename_to_free_name(from_parent, from, to_parent, to);
  if (error == 0) return;
  if (error != EXDEV) fail("move " + from, error);
  if (try_lstat(to, to_parent)) fail("move " + from, EEXIST);
  try {
    copy_tree(from_parent, from, to_parent, to);
    if (const Fd copy = try_open_exact(to, O_RDONLY | O_NONBLOCK, to_parent))
      attempt(S_ISDIR(stat_of(copy.get()).st_mode) ? ::syncfs : ::fsync, copy.get());
  } catch (const Error&) {
    remove_tree(to, to_parent);
    throw;
  }
  remove_tree(from, from_parent);
}

bool exchange(int parent, const std::string& one, const std::string& other) {
  if (attempt(::renameat2, parent, one.c_str(), parent, other.c_str(), RENAME_EXCHANGE) == 0) return true;
  if (errno == ENOENT) return false;
  if (!refuses_flags(errno)) fail("replace " + other);
  const std::string third = one + "~";
  if (!try_lstat(one, parent) || ::renameat(parent, other.c_str(), parent, third.c_str()) != 0) return false;
  must("replace " + other, ::renameat, parent, one.c_str(), parent, other.c_str());
  must("replace " + other, ::renameat, parent, third.c_str(), parent, one.c_str());
  return true;
}

}  // namespace hutch::sys
