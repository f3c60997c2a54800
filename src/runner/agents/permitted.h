#pragma once

#include <hutch/hutch.h>

#include "ipc/runner_options.h"

namespace hutch::runner {

struct AgentSpec {
  std::string id;
  std::string project;  // Relative to the first projects directory; empty for that itself.
  Strings profiles;
  std::string job;
};

// Throws a 400 unless the id follows the rule for sandbox names.
void check_id(const std::string& id);

// The sandbox that a request asks for. Throws a 4xx if the operator doesn't offer it. Creates nothing.
Policy permitted_policy(const ipc::ServeOptions& options, const AgentSpec& spec);

}  // namespace hutch::runner
