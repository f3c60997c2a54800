#include "mounts/helper/loose_holds.h"

#include <poll.h>
#include <sys/file.h>
#include <sys/mount.h>

#include <algorithm>

#include "sandbox/mount_sources.h"
#include "sys/error.h"

namespace hutch::mounts {

LooseHolds::LooseHolds(int proc, int copies)
    : copies_(copies), table_(sys::open_file("self/mountinfo", O_RDONLY, 0, proc)) {}

void LooseHolds::read_table() {
  const std::string prefix = sys::format("/{}", sandbox::Scratch::loose_prefix);
  by_mount_.clear();
  names_.clear();
  is_stale_ = false;
  const auto note_name = [&](const std::string& name) { names_.insert(name.substr(0, name.find_first_of(" \t\n\\"))); };
  for (const auto& entry : copies_ < 0 ? std::vector<sys::DirectoryEntry>{} : sys::list_directory(".", copies_)) {
    if (entry.name.starts_with(plan::original_mark))
      note_name(sys::base_name(sys::read_link(entry.name, copies_).value_or("")));
  }
  for (const auto& line : sys::split(sys::read_from_start(table_, 64 * sys::mebibyte), '\n')) {
    const Strings fields = line.find(prefix) == std::string::npos ? Strings{} : sys::split(line, ' ');
    if (fields.size() < 5 || !fields[3].starts_with(prefix) || line.find(" - tmpfs ") == std::string::npos) continue;
    by_mount_[sys::parse_number<uint64_t>(fields[0]).value_or(0)] = fields[3].substr(1);
    // Up to the first character that the table spells in octal.
    const std::string name = sys::base_name(fields[4]);
    note_name(name);
    // The rename that gives it its own name is no news to the table.
    is_stale_ |= name.starts_with(plan::temporary_prefix);
  }
}

bool LooseHolds::may_be_named(const std::string& name) {
  pollfd change{.fd = table_.get(), .events = POLLPRI, .revents = 0};
  if (sys::attempt(::poll, &change, 1, 0) != 0 || is_stale_) read_table();
  return !names_.empty() && names_.contains(name.substr(0, name.find_first_of(" \t\n\\")));
}

bool LooseHolds::may_be_on_way(const std::string& path) const {
  return !names_.empty() &&
         std::ranges::any_of(sys::split(path, '/'), [&](const std::string& name) { return names_.contains(name); });
}

std::string LooseHolds::copy_at(const sys::Path& path) const {
  const sys::Fd file = names_.empty() ? sys::Fd() : sys::try_open_exact(path, O_PATH | O_NOFOLLOW);
  struct statx status{};
  if (!file || ::statx(file.get(), "", AT_EMPTY_PATH, STATX_MNT_ID, &status) != 0 ||
      (status.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0)
    return "";
  if (const auto found = by_mount_.find(status.stx_mnt_id); found != by_mount_.end()) return found->second;
  const auto mark = sys::read_link(plan::original_mark_of(sys::stat_of(file.get())), copies_);
  return mark ? sys::parent_path(*mark) : "";
}

void LooseHolds::remove(const sys::Path& path) const {
  const sys::Fd parent = sys::open_exact(path.parent(), O_PATH | O_DIRECTORY);
  const std::string copy = copy_at(path);
  if (copy.empty()) sys::fail("remove a file", EBUSY);
  // Until the host's file is gone too, the engine would take it for a new one.
  const sys::Fd under_way = sys::open_file(".", O_RDONLY | O_DIRECTORY, 0, copies_);
  sys::must("remove a file", ::flock, under_way.get(), LOCK_EX);
  // First, so that nothing that the command makes there next is taken for the host's.
  sys::open_file(plan::removal_mark_of(copy), O_WRONLY | O_CREAT, 0600, copies_);
  sys::must("enter a folder", ::fchdir, parent.get());
  while (::umount2(path.name().c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
  }
  sys::must("leave a folder", ::chdir, "/");
  sys::remove_tree(path.name(), parent.get());
}

}  // namespace hutch::mounts
