#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

#include "sys/fd.h"
#include "sys/text.h"

namespace hutch::sys {

using Stat = struct stat;
constexpr size_t mebibyte = size_t{1} << 20;

Fd open_file(const std::string& path, int flags, mode_t mode = 0, int at = AT_FDCWD);

// openat2. On failure the result is empty and errno says why.
Fd try_open(int at, const std::string& path, int flags, uint64_t resolve = 0, mode_t mode = 0);

// Opens a path of which no component may be a link, but for the last with O_PATH | O_NOFOLLOW.
Fd open_exact(const std::string& path, int flags, mode_t mode = 0, int at = AT_FDCWD);

Fd try_open_exact(const std::string& path, int flags, int at = AT_FDCWD);

Stat stat_of(int fd);
std::optional<Stat> try_lstat(const std::string& path, int at = AT_FDCWD);
// True if it is the same inode and nothing has touched it. No process can set a change time.
bool is_same_version(const Stat& a, const Stat& b);

// Times since the epoch, as files have them.
int64_t nanoseconds(const timespec& time);
int64_t now_nanoseconds(clockid_t clock = CLOCK_REALTIME);

std::optional<std::string> read_link(const std::string& path, int at = AT_FDCWD);
std::optional<std::string> real_path(const std::string& path);
std::string current_directory();

// Reads to the end; more than `limit` bytes is an error.
std::string read_all(int fd, size_t limit, const std::string& name);

// Refuses anything but a regular file, so that a planted FIFO can't block the reader.
std::string read_file(const std::string& path, size_t limit = mebibyte, int at = AT_FDCWD);
std::optional<std::string> try_read_file(const std::string& path, size_t limit = mebibyte, int at = AT_FDCWD);

void write_all(int fd, std::string_view data);

// A file in memory with this content, to be read from its start.
Fd memory_file(std::string_view content = "");
// All of a file that a child has written.
std::string read_from_start(const Fd& file, size_t limit = mebibyte);
// Writes to a file that exists, such as one in /proc.
void write_to(const std::string& path, std::string_view data, int at = AT_FDCWD);

// Creates or replaces a file so that a crash leaves the old content or the new. Only a `durable`
// one is sure to survive a power failure.
void replace_file(const std::string& path, std::string_view data, bool durable = true);

// Where writers in other processes take turns: the lock lasts as long as the descriptor.
Fd lock_directory(const std::string& path);

// Compares the rest of two regular files.
bool same_bytes(int one, int other);
// Copies the rest of a file.
void copy_content(int from, int to, const std::string& name);

struct DirectoryEntry {
  std::string name;
  unsigned char type;  // A DT_ constant, never DT_UNKNOWN for an entry that still exists.
};

// Sorted by name. A directory that does not exist is empty.
std::vector<DirectoryEntry> list_directory(const std::string& path, int at = AT_FDCWD);
// Likewise, and so is one that cannot be read.
std::vector<DirectoryEntry> try_list_directory(const std::string& path);

bool has_entry(const std::vector<DirectoryEntry>& sorted, std::string_view name);

void make_directories(const std::string& path, mode_t mode = 0700);

// Opens a directory that must be the caller's, with mode 0700. Empty if it is missing and `create` is false.
Fd open_private_directory(const std::string& path, bool create, std::string_view other_fix);

// Removes a tree whatever its permissions, following no link.
void remove_tree(const std::string& path, int at = AT_FDCWD);

}  // namespace hutch::sys
