#pragma once

#include <map>

#include "mounts/workshop.h"

namespace hutch::mounts {

// Mounts that change what the command sees of a protected path. They go on top of the mounts that
// protect it, which always stay.
class StandIns {
 public:
  explicit StandIns(Workshop& workshop) : workshop_(workshop) {}

  // Has a file seem not to exist. Only a listing of its folder still names it.
  void make_absent(const sys::Path& path);
  [[nodiscard]] bool is_absent(const sys::Path& path) const;
  [[nodiscard]] sys::Paths absent() const;
  [[nodiscard]] bool has_any() const { return !mounts_.empty(); }
  // Puts a new, read-only file in a file's place, and returns it open for writing.
  sys::Fd replace(const sys::Path& path, mode_t mode, uint64_t size);
  // Takes either of those away.
  void lift(const sys::Path& path);

  // Lays a read-only layer over a read-only folder, and returns a writable way into that layer.
  int open_layer(const sys::Path& directory);
  // Makes a directory in a held folder and in the host's, and mounts the second on the first.
  void open_through(const sys::Path& directory, mode_t mode);
  // Removes a pinned folder from the host, with the protected files that are all it holds.
  void remove_directory(const sys::Path& directory, const Strings& files);

 private:
  void lay(const sys::Path& path, sys::Fd mount);

  Workshop& workshop_;
  std::string interface_;  // In this process's own network namespace, once it has one.
  std::map<sys::Path, sys::Fd> mounts_;
  std::map<sys::Path, sys::Fd> layers_;
  size_t made_ = 0;
};

}  // namespace hutch::mounts
