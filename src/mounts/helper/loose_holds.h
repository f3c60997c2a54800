#pragma once

#include <map>
#include <set>

#include "sys/files.h"
#include "sys/path.h"

namespace hutch::mounts {

// The loose copies in a sandbox, as its mount table has them: the engine adds more while the command runs. The command
// may remove one, and then the host's file goes too, as any other would.
class LooseHolds {
 public:
  // This process must have joined the sandbox. `proc` is the host's.
  LooseHolds(int proc, int copies);

  // False if none can have that name. This also brings the rest up to date.
  bool may_be_named(const std::string& name);
  [[nodiscard]] bool may_be_on_way(const std::string& path) const;
  [[nodiscard]] bool is_at(const sys::Path& path) const { return !copy_at(path).empty(); }
  void remove(const sys::Path& path) const;

 private:
  void read_table();
  [[nodiscard]] std::string copy_at(const sys::Path& path) const;

  int copies_;
  sys::Fd table_;
  std::map<uint64_t, std::string> by_mount_;
  std::set<std::string> names_;
  bool is_stale_ = true;
};

}  // namespace hutch::mounts
