#pragma once

#include "changes/watch/rounds.h"
#include "plan/plan.h"

namespace hutch::changes {

// The host's side of a sandbox's writable copy of a dotenv file, which lacks the secrets.
class MaskedCopy {
 public:
  // `copies` is the view's folder of copies.
  MaskedCopy(const plan::MountStep& step, int copies);

  // Brings in the host's changes.
  void keep_up(Rounds& rounds);
  // After teardown: appends the names that the command has added to the real file. Returns what to tell the user.
  Strings finish(const sys::Path& project);
  // The new files beside it that hold its stand-ins.
  [[nodiscard]] sys::Paths find_copies() const;

 private:
  [[nodiscard]] std::optional<std::string> read_real() const;

  int64_t began_ = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
  sys::Path path_;
  sys::Fd folder_;  // The host's, which the command may move.
  sys::Fd copy_;
  std::string shown_;  // What the copy has caught up with.
};

}  // namespace hutch::changes
