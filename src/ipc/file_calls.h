#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// Work on a sandbox's files, which a process inside does with the command's own rights.
namespace hutch::ipc {

// To the spawn channel. With: a channel for the answer, which is any number of FileEntries and then Done or Failure.
struct FileCall {
  enum class Kind : uint8_t {
    stat,
    list,
    make_directory,
    move,
    remove,
    read,   // The entry of these two comes with the open file, which is a regular one.
    write,  // It makes the file, and its folders.
    watch,  // The first answer is empty, and there is no last.
  };
  static constexpr size_t most_entries = 200'000;

  Kind kind = Kind::stat;
  std::string path;  // Relative to where commands start, or to `~`.
  std::string destination;
  uint32_t depth = 1;  // For `list`. For `watch`, anything but 1 is all.
  std::string user;
  std::map<std::string, std::string> metadata;  // For `write`: all that the file is to have.
  void fields(auto& each) { each(kind, path, destination, depth, user, metadata); }
};

struct FileEntry {
  enum class Change : uint8_t { none, created, written, removed, renamed, changed_mode };

  std::string path;
  uint32_t mode = 0;         // 0 if it has gone.
  uint32_t target_mode = 0;  // With links followed.
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds.
  std::string owner;
  std::string group;
  std::string link;
  std::map<std::string, std::string> metadata;
  Change change = Change::none;
  std::string watched_name;  // Relative to the watched folder.
  void fields(auto& each) {
    each(path, mode, target_mode, size, modified, owner, group, link, metadata, change, watched_name);
  }
};

struct FileEntries {
  std::vector<FileEntry> entries;
  void fields(auto& each) { each(entries); }
};

}  // namespace hutch::ipc
