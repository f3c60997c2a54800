#include "sys/file_tree.h"

#include "sys/error.h"

namespace hutch::sys {

Resolved FileTree::resolve(std::string_view spelled) const {
  constexpr size_t max_links = 40;  // As in the kernel.
  Resolved result{.path = Path("/"), .mode = S_IFDIR};
  Strings pending;  // Last component first.
  const auto push = [&](std::string_view more) {
    Strings parts = split(more, '/');
    pending.insert(pending.end(), std::make_move_iterator(parts.rbegin()), std::make_move_iterator(parts.rend()));
  };
  for (push(spelled); !pending.empty();) {
    Path next = result.path / pending.back();
    pending.pop_back();
    if (result.exists()) {
      const Node& node = inspect(next);
      if (S_ISLNK(node.mode) && result.links.size() < max_links) {
        result.links.push_back({.path = next, .target = node.target});
        if (node.target.starts_with('/')) result.path = Path("/");
        push(node.target);
        continue;
      }
      result.error = S_ISLNK(node.mode) ? ELOOP : node.error;
      result.mode = node.mode;
    }
    result.path = std::move(next);
  }
  return result;
}

const Node& HostFiles::inspect(const Path& path) const {
  if (const auto known = seen_.find(path.text()); known != seen_.end()) return known->second;
  const auto status = try_lstat(path);
  Node node{.error = status ? 0 : errno};
  if (status) {
    node = {.mode = status->st_mode,
            .owner = status->st_uid,
            .size = static_cast<uint64_t>(status->st_size),
            .changed = nanoseconds(status->st_ctim),
            .target = S_ISLNK(status->st_mode) ? read_link(path).value_or("") : "",
            .inode = status->st_ino,
            .device = status->st_dev};
  }
  return seen_.emplace(path.text(), std::move(node)).first->second;
}

std::vector<DirectoryEntry> HostFiles::list(const std::string& directory) const { return list_directory(directory); }

std::optional<std::string> HostFiles::read(const std::string& file, size_t limit) const {
  return try_read_file(file, limit);
}

std::string HostFiles::read_part(const Path& file, uint64_t offset, size_t size) const {
  const Fd opened = try_open(AT_FDCWD, file, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  std::string bytes(size, '\0');
  bytes.resize(std::max<ssize_t>(attempt(::pread, opened.get(), bytes.data(), size, static_cast<off_t>(offset)), 0));
  return bytes;
}

int HostFiles::check_access(const Path& path, int mode) const {
  if (attempt(::access, path.c_str(), mode) == 0) return 0;
  refuse_to_guess(path);
  return errno;
}

}  // namespace hutch::sys
