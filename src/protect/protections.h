#pragma once

#include "protect/file_helper.h"
#include "protect/git_config.h"
#include "protect/guard.h"
#include "protect/held_files.h"
#include "protect/masked_copy.h"
#include "protect/mount_watch.h"
#include "protect/swaps.h"

namespace hutch::protect {

// All that the supervisor does for a run's hidden, protected and held files, in the order of a run.
class Protections {
 public:
  // What it needs of the sandbox. They must last until `stop`.
  struct Handles {
    const sys::Fd& root;
    const sys::Fd& mount_namespace;
    const sys::Fd& mount_table;
    const sys::Fd& copies;
    const ipc::Channel& spawner;
  };

  // `snapshots` is how the names of the files start in which changes to git's configs survive a crash.
  Protections(sys::EventLoop& loop, const plan::Plan& plan, Handles sandbox, git::ConfinedRunner run_git,
              std::string snapshots, plan::Report& report);

  [[nodiscard]] Strings existing() const { return guard_.existing(); }
  // While init builds the view: later, the command could have used up the caller's processes.
  void prepare();
  // Once the view is there, and before any command.
  void fill();
  // True if `serve` must come before any command too.
  [[nodiscard]] bool needs_helper_first() const;
  // Once init is confined. `traps` is its listener, if it has one.
  void serve(sys::Fd traps);
  // The two halves of a live grant: before its trees are attached, and after.
  void prepare_for(const plan::ViewChange& change, const std::vector<plan::Guard>& guards);
  void extend(const plan::ViewChange& change);

  // Under --learn.
  std::function<void(const ipc::Missed&)> on_missed;

  // Once init was killed: its mounts must hold for as long as anything runs.
  void stop();
  // After teardown. The second waits for the kernel to take the mounts down.
  void review();
  void finish();

 private:
  void begin_watch();

  sys::EventLoop& loop_;
  const plan::Plan& plan_;
  Handles sandbox_;
  std::string snapshots_;
  plan::Report& report_;
  HeldDraft draft_;
  Guard guard_;
  std::optional<MountWatch> mounts_;
  std::optional<Rounds> rounds_;
  std::optional<HeldFiles> held_files_;
  std::vector<GitConfigCopy> git_configs_;
  std::vector<MaskedCopy> masked_;
  std::optional<Swaps> swaps_;
  std::optional<FileHelper> helper_;
  sys::Watch mounts_watch_;
};

}  // namespace hutch::protect
