#pragma once

#include <map>
#include <set>

#include "ipc/engine_messages.h"
#include "sys/files.h"

namespace hutch::changes {

// What the watch knows of the sandbox's mounts.
class KnownView {
 public:
  explicit KnownView(const ipc::WatchRun& run);

  // True if the command writes the host's own file there, unless a loose copy is in the way.
  [[nodiscard]] bool is_open(const sys::Path& path) const;
  // For a path that is no longer held.
  void release(const sys::Path& path) { steps_.erase(path); }
  // The innermost step that decides that.
  [[nodiscard]] const plan::MountStep& holder_of(const sys::Path& path) const;

  // Finds the hidden and masked files again, which the host may have replaced.
  void follow_concealed();
  // True for one of those, wherever it is now. It must never be copied to where the command can read it.
  [[nodiscard]] bool is_concealed(int parent, const std::string& name, const sys::Stat& status) const;

  [[nodiscard]] bool has_concealed_in(int parent, const std::string& folder) const;

 private:
  using Identity = std::pair<dev_t, ino_t>;

  const ipc::WatchRun& run_;
  std::map<sys::Path, const plan::MountStep*> steps_;
  // These are open, so that no other file gets their numbers.
  std::map<Identity, sys::Fd> concealed_;
  std::multimap<std::string, sys::Fd> folders_by_name_;
};

}  // namespace hutch::changes
