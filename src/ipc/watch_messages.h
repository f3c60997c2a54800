#pragma once

#include "ipc/channel.h"
#include "ipc/engine_messages.h"

// The channels of the processes that keep a run's files hidden, protected and held.
namespace hutch::ipc {

// Supervisor to the mount watch, after a grant.
struct WatchMore {
  std::vector<plan::MountStep> steps;
  sys::Paths worktree_lists;
  sys::Paths uncovered;  // No longer to be covered. If there are any, the watch answers with Ready.

  void fields(auto& each) { each(steps, worktree_lists, uncovered); }
};

// The mount watch to the supervisor, once for each hidden path that it had to cover again.
struct Replaced {
  std::string path;

  void fields(auto& each) { each(path); }
};

// The supervisor's Ready comes with the mount namespace, the mount table, and the folder of copies if there is one.
using MountWatchMessage = std::variant<Failure, Ready, WatchMore, Replaced>;
using MountWatchChannel = ChannelOf<MountWatchMessage>;

// The engine to the mount watch, and back with the folder in which to make further copies.
struct OpenScratch {};

// The engine to the mount watch: where a copy belongs now.
struct CoverPath {
  static constexpr uint32_t first_new_slot = 1U << 20;

  uint32_t slot = 0;
  sys::Path target;  // Empty for nowhere.
  bool is_directory = false;
  bool is_kept = true;  // So it is covered again if the host replaces it.
  sys::Path original;   // For a new one: if set, this file of the sandbox's is the copy.
  uint64_t inode = 0;   // That it must have.

  void fields(auto& each) { each(slot, target, is_directory, is_kept, original, inode); }
};

struct Covered {
  bool is_done = false;
};

using CoverMessage = std::variant<OpenScratch, CoverPath, Covered>;
using CoverChannel = ChannelOf<CoverMessage>;

// The file helper to the supervisor, under --learn.
struct Missed {
  std::string path;
  bool writes = false;

  void fields(auto& each) { each(path, writes); }
};

using HelperMessage = std::variant<Failure, Ready, Missed>;
using HelperChannel = ChannelOf<HelperMessage>;

// The engine's answer to RunEnds.
struct Reviewed {
  Strings warnings;
  Strings changed;  // Protected paths.
  Strings waiting;  // The held paths that have changes in the draft.

  void fields(auto& each) { each(warnings, changed, waiting); }
};

// A Warning is to be said at once.
using WatchMessage = std::variant<Failure, Ready, Warning, RunEnds, Reviewed>;
using WatchChannel = ChannelOf<WatchMessage>;

}  // namespace hutch::ipc
