#include "sandbox/file_entries.h"

#include <sys/xattr.h>

#include "sys/files.h"

namespace hutch::sandbox {

Strings metadata_keys(const std::string& path) {
  std::array<char, 8192> names;
  const ssize_t size = ::listxattr(path.c_str(), names.data(), names.size());
  Strings keys;
  for (const auto& name : sys::split({names.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}, '\0')) {
    if (name.starts_with(metadata_prefix)) keys.push_back(name.substr(metadata_prefix.size()));
  }
  return keys;
}

ipc::FileEntry EntrySender::describe(const std::string& path) const {
  const auto status = sys::try_lstat(path);
  if (!status) return {.path = path};
  const auto name_in = [](const AccountNames& names, uint32_t id) {
    return names.contains(id) ? names.at(id) : std::to_string(id);
  };
  ipc::FileEntry entry{.path = path,
                       .mode = status->st_mode,
                       .target_mode = status->st_mode,
                       .size = status->st_size,
                       .modified = sys::nanoseconds(status->st_mtim),
                       .owner = name_in(users_, status->st_uid),
                       .group = name_in(groups_, status->st_gid)};
  // This process's own links in /proc name the host's files.
  if (S_ISLNK(status->st_mode) && (status->st_size > 0 || path == "/proc/self")) {
    entry.link = sys::real_path(path).value_or(sys::read_link(path).value_or(""));
    if (const auto target = sys::try_lstat(entry.link)) entry.target_mode = target->st_mode;
  }
  size_t room = 8192;
  for (const auto& key : metadata_keys(path)) {
    std::string value(room, '\0');
    const ssize_t size = ::getxattr(path.c_str(), (std::string(metadata_prefix) + key).c_str(), value.data(), room);
    if (size < 0 || room == 0) continue;
    entry.metadata[key] = value.substr(0, size);
    room -= size;
  }
  return entry;
}

void EntrySender::add(ipc::FileEntry entry) {
  constexpr size_t batch_size = 256;
  batch_.entries.push_back(std::move(entry));
  if (batch_.entries.size() == batch_size) flush();
}

void EntrySender::flush(const std::vector<int>& descriptors) {
  if (!asker_.send(std::exchange(batch_, {}), descriptors)) sys::fail("answer", EPIPE);
}

}  // namespace hutch::sandbox
