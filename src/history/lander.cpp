#include "history/lander.h"

#include <sys/xattr.h>

#include <cstdio>

#include "history/copy.h"
#include "sys/error.h"
#include "sys/path.h"

namespace hutch::history {
namespace {

constexpr size_t most_single_syncs = 200;  // Beyond this, one sync of the file system is faster.

uint64_t mount_of(int directory) {
  struct statx status{};
  ::statx(directory, "", AT_EMPTY_PATH, STATX_MNT_ID, &status);
  return status.stx_mnt_id;
}

}  // namespace

void Lander::write_aside(const Strings& directories) {
  for (const auto& path : directories) {
    if (sys::Fd directory = sys::try_open_exact(path, O_PATH | O_DIRECTORY)) asides_.push_back(std::move(directory));
  }
}

int Lander::place_for_temporary(int parent) const {
  for (const auto& aside : asides_) {
    // Subvolumes share a mount, and can't exchange files.
    if (mount_of(aside.get()) == mount_of(parent) && sys::stat_of(aside.get()).st_dev == sys::stat_of(parent).st_dev)
      return aside.get();
  }
  return parent;
}

Lander::Lander(const std::string& project, std::string temporary, size_t count)
    : project_(sys::open_exact(project, O_RDONLY | O_DIRECTORY)),
      temporary_(std::move(temporary)),
      syncs_each_(count <= most_single_syncs) {}

int Lander::parent_of(const std::string& path) {
  std::string parent = sys::parent_path(path);
  if (!parent_ || parent != parent_path_) {
    parent_ = sys::open_exact(parent, O_PATH | O_DIRECTORY, 0, project_.get());
    parent_path_ = *touched_.insert(std::move(parent)).first;
  }
  return parent_.get();
}

bool Lander::remove(const std::string& path, bool is_directory) {
  if (sys::attempt(::unlinkat, parent_of(path), sys::base_name(path).c_str(), is_directory ? AT_REMOVEDIR : 0) == 0)
    return true;
  if (errno != ENOTEMPTY && errno != EEXIST && errno != ENOENT) sys::fail("remove " + path);
  return errno == ENOENT;
}

void Lander::write_temporary(int parent, const std::string& path, const Version& version, bool keeps_times) const {
  const std::string action = "write " + path;
  const char* name = temporary_.c_str();
  if (S_ISLNK(version.mode)) {
    sys::must(action, ::symlinkat, version.target.c_str(), parent, name);
  } else if (S_ISFIFO(version.mode)) {
    sys::must(action, ::mkfifoat, parent, name, version.mode & 0777);
  } else {
    copy_file(sys::open_exact(version.file, O_RDONLY | O_NONBLOCK).get(), parent, temporary_, action,
              {.mode = version.mode & 07777, .keeps_times = keeps_times, .is_durable = syncs_each_});
  }
}

sys::Stat Lander::put(const std::string& path, const Version& version, bool keeps_times) {
  const int parent = parent_of(path);
  const std::string name = sys::base_name(path);
  if (S_ISDIR(version.mode)) {
    if (sys::attempt(::mkdirat, parent, name.c_str(), version.mode & 07777) == -1 && errno != EEXIST)
      sys::fail("create " + path);
    const sys::Fd directory = sys::open_exact(name, O_RDONLY | O_DIRECTORY, 0, parent);
    sys::must("set the mode of " + path, ::fchmod, directory.get(), version.mode & 07777);
    return sys::stat_of(directory.get());
  }
  const int place = place_for_temporary(parent);
  try {
    write_temporary(place, path, version, keeps_times);
    // ext4 writes out each file that is renamed over another, which `sync` does for all at once.
    if (!syncs_each_ && ::renameat2(place, temporary_.c_str(), parent, name.c_str(), RENAME_EXCHANGE) == 0) {
      sys::must("replace " + path, ::unlinkat, place, temporary_.c_str(), 0);
    } else {
      sys::must("replace " + path, ::renameat, place, temporary_.c_str(), parent, name.c_str());
    }
  } catch (const sys::Error&) {
    ::unlinkat(place, temporary_.c_str(), 0);
    throw;
  }
  return sys::try_lstat(name, parent).value_or(sys::Stat{});
}

void Lander::put_text(const std::string& path, std::string_view text) {
  const int parent = parent_of(path);
  ::unlinkat(parent, temporary_.c_str(), 0);
  const sys::Fd file = sys::open_exact(temporary_, O_WRONLY | O_CREAT | O_EXCL, 0666, parent);
  sys::write_all(file.get(), text);
  sys::must("save " + path, ::fsync, file.get());
  sys::must("replace " + path, ::renameat, parent, temporary_.c_str(), parent, sys::base_name(path).c_str());
}

std::optional<sys::Stat> Lander::move_in(const std::string& path, const std::string& file) {
  const int parent = parent_of(path);
  const std::string name = sys::base_name(path);
  if (sys::attempt(::renameat, AT_FDCWD, file.c_str(), parent, name.c_str()) == -1) return std::nullopt;
  if (const sys::Fd moved = sys::try_open_exact(name, O_RDONLY | O_NONBLOCK, parent))
    ::fremovexattr(moved.get(), "user.overlay.origin");
  return sys::try_lstat(name, parent);
}

void Lander::sync() {
  std::set<dev_t> synced;
  for (const auto& path : touched_) {
    const sys::Fd directory = sys::try_open(project_.get(), path, O_RDONLY | O_DIRECTORY);
    if (directory && (syncs_each_ || synced.insert(sys::stat_of(directory.get()).st_dev).second))
      sys::must("save " + path, syncs_each_ ? ::fsync : ::syncfs, directory.get());
  }
}

void remove_temporaries(const std::string& project, const std::string& temporary, const std::set<std::string>& paths) {
  const sys::Fd top = sys::try_open_exact(project, O_PATH | O_DIRECTORY);
  if (!top || temporary.empty()) return;
  std::set<std::string> parents{".git"};
  for (const auto& path : paths) parents.insert(sys::parent_path(path));
  for (const auto& path : parents) {
    if (const sys::Fd parent = sys::try_open_exact(path, O_PATH | O_DIRECTORY, top.get()))
      ::unlinkat(parent.get(), temporary.c_str(), 0);
  }
}

Sweeper::Sweeper(int turn, const std::function<void()>& sweep) {
  process_ = sys::fork_child([&] {
    sys::close_others({lifeline_.read.get(), turn});
    ::setsid();
    sys::read_all(lifeline_.read.get(), 1, "the lifeline");
    sweep();
    return 0;
  });
}

}  // namespace hutch::history
