#pragma once

#include "git/review.h"
#include "ipc/capture.h"
#include "supervisor/launch/sandbox.h"

namespace hutch::supervisor {

// A short-lived sandbox for hutch's own questions, with no record, terminal or gateway.
class ProbeSandbox {
 public:
  explicit ProbeSandbox(plan::Plan plan);

  [[nodiscard]] ipc::Captured run(const Strings& command, Milliseconds limit, std::string_view input = "") const;

 private:
  plan::Plan plan_;
  Sandbox sandbox_;
};

// Runs commands in a read-only copy of the plan's view, with no network. The sandbox is made at first need.
git::ConfinedRunner read_only_runner(const plan::Plan& plan);

}  // namespace hutch::supervisor
