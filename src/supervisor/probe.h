#pragma once

#include "protocol/capture.h"
#include "supervisor/sandbox.h"

namespace hutch::supervisor {

// A short-lived sandbox for hutch's own questions, with no record, terminal or gateway.
class ProbeSandbox {
 public:
  explicit ProbeSandbox(protocol::Plan plan);

  [[nodiscard]] protocol::Captured run(const Strings& command, Milliseconds limit, std::string_view input = "") const;

 private:
  protocol::Plan plan_;
  Sandbox sandbox_;
};

}  // namespace hutch::supervisor
