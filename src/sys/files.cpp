#include "sys/files.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <memory>

#include "sys/error.h"
#include "sys/path.h"

namespace hutch::sys {

Fd open_file(const std::string& path, int flags, mode_t mode, int at) {
  return Fd(must("open " + path, ::openat, at, path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
}

Fd try_open(int at, const std::string& path, int flags, uint64_t resolve, mode_t mode) {
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC), .mode = mode, .resolve = resolve};
  for (int tries = 1;; ++tries) {
    Fd file(attempt(::syscall, SYS_openat2, at, path.c_str(), &how, sizeof how));
    // A mount or rename anywhere on the host makes a confined lookup of `..` ask for a retry.
    if (!file) refuse_to_guess(path);
    if (file || errno != EAGAIN || tries == 1000) return file;
  }
}

Fd open_exact(const std::string& path, int flags, mode_t mode, int at) {
  Fd file = try_open(at, path, flags, RESOLVE_NO_SYMLINKS, mode);
  if (!file) fail("open " + path);
  return file;
}

Fd try_open_exact(const std::string& path, int flags, int at) { return try_open(at, path, flags, RESOLVE_NO_SYMLINKS); }

Stat stat_of(int fd) {
  Stat status{};
  must("inspect a descriptor", ::fstat, fd, &status);
  return status;
}

std::optional<Stat> try_lstat(const std::string& path, int at) {
  Stat status{};
  if (attempt(::fstatat, at, path.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) return status;
  refuse_to_guess(path);
  return std::nullopt;
}

bool is_same_version(const Stat& a, const Stat& b) {
  return a.st_ino == b.st_ino && a.st_size == b.st_size && a.st_ctim.tv_sec == b.st_ctim.tv_sec &&
         a.st_ctim.tv_nsec == b.st_ctim.tv_nsec;
}

int64_t nanoseconds(const timespec& time) { return (time.tv_sec * 1'000'000'000) + time.tv_nsec; }

int64_t now_nanoseconds(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return nanoseconds(now);
}

std::optional<std::string> read_link(const std::string& path, int at) {
  std::array<char, PATH_MAX> target;
  const ssize_t size = attempt(::readlinkat, at, path.c_str(), target.data(), target.size());
  if (size != -1) return std::string(target.data(), size);
  refuse_to_guess(path);
  return std::nullopt;
}

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (::realpath(path.c_str(), resolved.data()) != nullptr) return resolved.data();
  refuse_to_guess(path);
  return std::nullopt;
}

std::string current_directory() {
  std::array<char, PATH_MAX> path;
  if (::getcwd(path.data(), path.size()) == nullptr) fail("find the current directory");
  return path.data();
}

std::string read_all(int fd, size_t limit, const std::string& name) {
  std::string data;
  std::array<char, 4096> block;
  for (;;) {
    const ssize_t size = attempt(::read, fd, block.data(), block.size());
    if (size == -1) fail("read " + name);
    if (size == 0) return data;
    data.append(block.data(), size);
    if (data.size() > limit) {
      throw Error(sys::format("cannot read {}: it is over the limit of {} bytes; shorten it", name, limit), EFBIG);
    }
  }
}

std::string read_file(const std::string& path, size_t limit, int at) {
  const Fd file = open_file(path, O_RDONLY | O_NONBLOCK, 0, at);
  if (!S_ISREG(stat_of(file.get()).st_mode))
    throw Error(sys::format("cannot read {}: not a regular file", path), EINVAL);
  return read_all(file.get(), limit, path);
}

std::optional<std::string> try_read_file(const std::string& path, size_t limit, int at) {
  // Absence is common on the launch path, where a first exception costs a tenth of a millisecond.
  const Fd file = try_open(at, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file || !S_ISREG(stat_of(file.get()).st_mode)) return std::nullopt;
  try {
    return read_all(file.get(), limit, path);
  } catch (const Error& error) {
    refuse_to_guess(path, error.code());
    return std::nullopt;
  }
}

void write_all(int fd, std::string_view data) {
  while (!data.empty()) data.remove_prefix(must("write", ::write, fd, data.data(), data.size()));
}

Fd memory_file(std::string_view content) {
  Fd file(must("create a memory file", ::memfd_create, "hutch", MFD_CLOEXEC));
  write_all(file.get(), content);
  if (!content.empty()) must("rewind a memory file", ::lseek, file.get(), 0, SEEK_SET);
  return file;
}

std::string read_from_start(const Fd& file, size_t limit) {
  must("rewind a file", ::lseek, file.get(), 0, SEEK_SET);
  return read_all(file.get(), limit, "a program's output");
}

void write_to(const std::string& path, std::string_view data, int at) {
  const Fd file = open_file(path, O_WRONLY, 0, at);
  must("write " + path, ::write, file.get(), data.data(), data.size());
}

Fd lock_directory(const std::string& path) {
  Fd directory = open_file(path, O_RDONLY | O_DIRECTORY);
  must("lock " + path, ::flock, directory.get(), LOCK_EX);
  return directory;
}

bool same_bytes(int one, int other) {
  std::string a(65536, '\0');
  std::string b(65536, '\0');
  for (;;) {
    const ssize_t size = must("compare files", ::read, one, a.data(), a.size());
    if (size != must("compare files", ::read, other, b.data(), b.size()) || a.compare(0, size, b, 0, size) != 0)
      return false;
    if (size == 0) return true;
  }
}

void copy_content(int from, int to, const std::string& name) {
  while (must("copy " + name, ::sendfile, to, from, nullptr, 64 * mebibyte) > 0) {
  }
}

void replace_file(const std::string& path, std::string_view data, bool durable) {
  const std::string temporary = path + ".new";
  // Writers take turns, and the one before may have renamed the file that this one waited for.
  Fd file;
  while (!file || stat_of(file.get()).st_ino != try_lstat(temporary).value_or(Stat{}).st_ino) {
    file = open_file(temporary, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600);
    if (attempt(::flock, file.get(), LOCK_EX) == -1) break;
  }
  if (stat_of(file.get()).st_size != 0) must("save " + path, ::ftruncate, file.get(), 0);
  write_all(file.get(), data);
  if (durable) must("save " + path, ::fsync, file.get());
  must("save " + path, ::rename, temporary.c_str(), path.c_str());
}

std::vector<DirectoryEntry> list_directory(const std::string& path, int at) {
  const Fd directory = try_open(at, path, O_RDONLY | O_DIRECTORY);
  if (!directory && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) return {};
  if (!directory) fail("list " + path);
  std::vector<DirectoryEntry> entries;
  alignas(dirent64) std::array<char, 4096> block;
  while (const ssize_t size = must("list " + path, ::getdents64, directory.get(), block.data(), block.size())) {
    for (ssize_t offset = 0; offset < size;) {
      const auto* raw = reinterpret_cast<const dirent64*>(block.data() + offset);
      offset += raw->d_reclen;
      DirectoryEntry entry{.name = raw->d_name, .type = raw->d_type};
      if (entry.name == "." || entry.name == "..") continue;
      if (entry.type == DT_UNKNOWN)
        entry.type = IFTODT(try_lstat(entry.name, directory.get()).value_or(Stat{}).st_mode);
      entries.push_back(std::move(entry));
    }
  }
  std::ranges::sort(entries, {}, &DirectoryEntry::name);
  return entries;
}

std::vector<DirectoryEntry> try_list_directory(const std::string& path) try {
  return list_directory(path);
} catch (const Error&) {
  return {};
}

bool has_entry(const std::vector<DirectoryEntry>& sorted, std::string_view name) {
  return std::ranges::binary_search(sorted, name, {}, [](const auto& entry) { return std::string_view(entry.name); });
}

void make_directories(const std::string& path, mode_t mode) {
  if (attempt(::mkdir, path.c_str(), mode) == 0 || errno == EEXIST) return;
  if (errno == ENOENT && parent_path(path) != path) {
    make_directories(parent_path(path), mode);
    if (attempt(::mkdir, path.c_str(), mode) == 0 || errno == EEXIST) return;
  }
  fail("create " + path);
}

Fd open_private_directory(const std::string& path, bool create, std::string_view other_fix) {
  Fd directory = try_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW);
  if (!directory && errno == ENOENT && !create) return {};
  if (!directory) {
    make_directories(path);
    directory = open_file(path, O_PATH | O_NOFOLLOW);
  }
  const Stat status = stat_of(directory.get());
  if (status.st_uid != ::geteuid() || (status.st_mode & (S_IFMT | 0777)) != (S_IFDIR | 0700)) {
    throw Error(sys::format(
        "cannot use {}: it must be a directory of yours with mode 0700, not a link; run chmod 700 on it, or {}", path,
        other_fix));
  }
  return directory;
}

void remove_tree(const std::string& path, int at) {
  if (attempt(::unlinkat, at, path.c_str(), 0) == 0 || errno == ENOENT) return;
  if (errno != EISDIR) fail("remove " + path);
  // One descriptor at a time, so that no depth is too great.
  Strings descent{path};
  Fd parent = at == AT_FDCWD ? open_file(".", O_PATH) : duplicate(at);
  while (!descent.empty()) {
    const std::string name = descent.back();
    const size_t depth = descent.size();
    Fd directory = open_file(name, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0, parent.get());
    attempt(::chmod, descriptor_path(directory.get()).c_str(), 0700);
    for (const auto& entry : list_directory(".", directory.get())) {
      const int flags = entry.type == DT_DIR ? AT_REMOVEDIR : 0;
      if (attempt(::unlinkat, directory.get(), entry.name.c_str(), flags) == 0 || errno == ENOENT) continue;
      if (errno != ENOTEMPTY && errno != EEXIST) fail(sys::format("remove {} in {}", entry.name, path));
      descent.push_back(entry.name);
      break;
    }
    if (descent.size() > depth) {
      parent = std::move(directory);
      continue;
    }
    must("remove " + path, ::unlinkat, parent.get(), name.c_str(), AT_REMOVEDIR);
    descent.pop_back();
    if (descent.size() > 1) {
      parent = open_file("..", O_PATH, 0, parent.get());
    } else {
      parent = at == AT_FDCWD ? open_file(".", O_PATH) : duplicate(at);
    }
  }
}

}  // namespace hutch::sys
