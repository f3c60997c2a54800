#pragma once

#include <list>
#include <set>

#include "ipc/engine_messages.h"
#include "ipc/session.h"
#include "mounts/helper/draft_renames.h"
#include "mounts/helper/loose_holds.h"
#include "mounts/helper/stand_ins.h"
#include "sys/call_trap.h"
#include "sys/event_loop.h"
#include "sys/files.h"

namespace hutch::mounts {

// Carries out the trapped calls that only a protecting mount would refuse: git replaces a file by
// removing and creating it, and editors by renaming over it. Any program can call itself git, so
// nothing here may change a protected file of the host's, or show a hidden one.
class FileCalls {
 public:
  // This process joins the sandbox.
  FileCalls(sys::EventLoop& loop, const ipc::AnswerCalls& plan, const sys::CallTrap& trap,
            const ipc::SpawnChannel& spawner, sys::Fd mount_namespace, sys::Fd copies);

  // False if such a call can go on whatever its path is.
  [[nodiscard]] bool may_need(sys::TrappedCall::Kind kind) const;
  void handle(const sys::TrappedCall& call);
  // Otherwise the loop has work too.
  [[nodiscard]] bool waits_only_for_calls() const { return readings_.empty() && excluded_.empty(); }
  // True while it is finding out the sizes that the index lacked at the start.
  [[nodiscard]] bool is_busy() const { return !readings_.empty(); }

 private:
  // As the caller sees it, which in a nested sandbox is not as we do.
  struct Place {
    sys::Fd directory;
    std::string name;
    sys::Path path;
  };
  // A hidden file that git waits to read.
  struct Reading {
    std::optional<sys::TrappedCall> call;
    sys::Path path;
    sys::Fd content;
    ipc::Session session;
    sys::Watch watch;
  };

  // By its spelling alone.
  [[nodiscard]] bool is_near_mount(const sys::TrappedCall& call);
  [[nodiscard]] std::optional<Place> locate(const sys::TrappedCall& call,
                                            const sys::TrappedCall::Operand& operand) const;
  [[nodiscard]] bool is_git(const sys::TrappedCall& call) const;
  [[nodiscard]] mode_t mode_for(const sys::TrappedCall& call) const;
  [[nodiscard]] bool is_copy(const Place& place) const;
  [[nodiscard]] bool is_frozen_file(const Place& place) const;
  [[nodiscard]] bool looks_empty(const sys::Path& directory) const;

  [[nodiscard]] bool is_removed_folder(const sys::Path& path) const;

  void prepare_rename(const sys::TrappedCall& call) const;

  // Each is false if the call is none of ours.
  bool carry_out(const sys::TrappedCall& call, const Place& place);
  bool on_loose_copy(const sys::TrappedCall& call, const Place& place);
  bool rename_loose_copy(const sys::TrappedCall& call, const Place& from);
  bool in_read_only_folder(const sys::TrappedCall& call, const Place& place);
  bool remove_file(const Place& place);
  bool remove_folder(const Place& place);
  bool make_folder(const sys::TrappedCall& call, const Place& place);
  bool create(const sys::TrappedCall& call, const Place& place);
  bool rename(const sys::TrappedCall& call, const Place& from);
  bool read_from_index(const sys::TrappedCall& call, const Place& place);

  static void replace_content(const Place& from, const sys::Fd& copy);
  void remove_loose_copy(const sys::Path& path, bool is_directory) const;
  void start_reading(const std::optional<sys::TrappedCall>& call, const sys::Path& path);
  void finish_reading(const Reading& reading);
  sys::Fd reset_copy(const sys::Path& path, mode_t mode);
  void set_copy_mode(const sys::Path& folder, mode_t mode) const;
  void follow_copies();

  sys::EventLoop& loop_;
  const ipc::AnswerCalls& plan_;
  const sys::CallTrap& trap_;
  const ipc::SpawnChannel& spawner_;
  sys::Fd copies_;
  sys::Fd null_ = sys::open_file("/dev/null", O_RDWR);
  DraftRenames draft_renames_{plan_};
  Workshop workshop_;
  StandIns stand_ins_{workshop_};
  LooseHolds loose_{workshop_.proc(), copies_.get()};
  std::map<sys::Path, const plan::MountStep*> mounts_;  // Those that can be in the way.
  std::map<sys::Path, std::string> file_copies_;
  std::set<std::string> names_;  // Of `mounts_`.
  std::list<Reading> readings_;
  sys::Paths excluded_;
  sys::Watch timer_;
};

}  // namespace hutch::mounts
