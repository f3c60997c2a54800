#pragma once

#include "history/access.h"

namespace hutch::history {

// Takes the first and last checkpoints of a run with --undo, in a process that outlives a supervisor that is killed.
class Keeper {
 public:
  // Returns once `start` is taken. Throws if it can't be.
  Keeper(const plan::Plan& plan, const std::string& run_name, bool quiet);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  ~Keeper() { job_.finish(); }

  // Without this, the run is taken for one that never started, and its checkpoint is dropped.
  void confirm() const { job_.send(ipc::Ready{}); }
  // After the review of protected files. Returns what to tell the user.
  Strings finish();

  std::string directory;
  Strings notices;  // What the first checkpoint lacks, and what had to go for it.

 private:
  Job job_;
};

}  // namespace hutch::history
