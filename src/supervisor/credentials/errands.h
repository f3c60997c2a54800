#pragma once

#include "ipc/channel.h"

namespace hutch::supervisor {

// Does one errand with the user's own files and programs. What is run, and for which place, comes from the plan.
struct ErrandRunner {
  // No field of the errand is trusted. The other two may be called only if this is true.
  [[nodiscard]] bool is_in_plan() const;
  [[nodiscard]] bool may_be_slow() const;
  // Some errands leave a descriptor in `result`.
  ipc::Done run(sys::Fd& result) const;

  const plan::NetworkPlan& network;
  const ipc::Errand& errand;
  const ipc::AnswerChannel& asker;  // It sends nothing while it waits, so input from it means that it is gone.
  const ipc::SpawnChannel& spawner;
  int stream = -1;
};

}  // namespace hutch::supervisor
