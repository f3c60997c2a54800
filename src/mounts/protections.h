#pragma once

#include <list>

#include "git/review.h"
#include "mounts/file_helper.h"
#include "mounts/mount_watch.h"
#include "mounts/run_watch.h"
#include "plan/report.h"

namespace hutch::mounts {

// All that the supervisor does for a run's hidden, protected and held files, in the order of a run.
class Protections {
 public:
  // What it needs of the sandbox. They must last until `stop`.
  struct Handles {
    const sys::Fd& root;
    const sys::Fd& mount_namespace;
    const sys::Fd& mount_table;
    const sys::Fd& copies;
    const ipc::SpawnChannel& spawner;
    int init;
  };

  Protections(sys::EventLoop& loop, const plan::Plan& plan, Handles sandbox, git::ConfinedRunner run_git,
              plan::Report& report);

  // The protected paths that were there at the start.
  [[nodiscard]] Strings existing() const;
  [[nodiscard]] bool is_watched() const { return !watches_.empty(); }

  // While init builds the view: later, the command could have used up the caller's processes.
  void prepare();
  // Once the view is there, and before any command.
  void fill();
  // True if `serve` must come before any command too.
  [[nodiscard]] bool needs_helper_first() const;
  // Once init is confined. `traps` is its listener, if it has one.
  void serve(sys::Fd traps);
  // The two halves of a live grant: before its trees are attached, and after.
  void prepare_for(const plan::Plan& next, const plan::ViewChange& change, const std::vector<plan::Guard>& guards);
  void extend(const plan::Plan& next, const plan::ViewChange& change);

  std::function<void(const std::string&)> on_notice;
  // Under --learn.
  std::function<void(const ipc::Missed&)> on_missed;

  // Once init was killed: its mounts must hold for as long as anything runs.
  void stop();
  // After teardown. The second waits for the kernel to take the mounts down.
  void review();
  void finish();

 private:
  void begin_mount_watch();

  sys::EventLoop& loop_;
  const plan::Plan* plan_;  // The latest that has changed the view.
  Handles sandbox_;
  plan::Report& report_;
  Clock::time_point began_ = Clock::now();
  git::RunReview git_;
  std::list<RunWatch> watches_;
  sys::Fd config_folder_;
  std::optional<MountWatch> mounts_;
  std::optional<FileHelper> helper_;
  sys::Watch mounts_watch_;
};

}  // namespace hutch::mounts
