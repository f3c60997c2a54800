#pragma once

#include <functional>

#include "config/caller.h"
#include "ipc/readers.h"
#include "sys/file_tree.h"

namespace hutch::planner {

// All that the planner may know about the host. It makes no system call of its own, so a test can
// make these up. What is costly to find out is a function, and is asked only if it matters.
struct Facts {
  static Facts of_host(const sys::FileTree& files, const config::Caller& caller);

  const sys::FileTree& files;
  const config::Caller& caller;
  sys::Path executable;  // hutch's own.
  std::string host_name;
  uint64_t landlock_rights = 0;
  uint64_t landlock_scopes = 0;
  uint64_t memory = 0;  // Of the machine, in bytes.
  uint64_t processors = 0;
  uint64_t process_limit = UINT64_MAX;  // The caller's own.
  int64_t now = 0;                      // In nanoseconds, as files are dated.
  // Whether a folder's change time moves with each of its entries. A remote or FUSE file system may not keep to that.
  std::function<bool(const sys::Path& folder)> dates_folders;
  std::function<std::optional<sys::Path>(const Strings& controllers)> find_cgroup;
  // A file's content, unless there is a link anywhere on the way at that very moment.
  std::function<std::optional<std::string>(const sys::Path& file)> read_exactly;
  // Whether a folder of an overlay's layer hides what the layers below have there.
  std::function<bool(const sys::Path& folder)> is_opaque = [](const sys::Path&) { return false; };
  // They parse what a command could have written.
  std::function<ipc::Readers()> start_readers;
  // Those of the directories that can't be id-mapped.
  std::function<sys::Paths(const sys::Paths& directories)> find_unmappable;
};

constexpr std::string_view delegation_remedy =
    "run in a systemd user session with Delegate=cpu memory pids on user@.service";

// The nearest cgroup v2 directory in which the caller can make a child with these controllers.
std::optional<sys::Path> find_delegated_cgroup(const Strings& controllers);

}  // namespace hutch::planner
