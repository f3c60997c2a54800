#pragma once

#include "config/embedding.h"
#include "hutch/hutch.h"
#include "runner/agents/agent_spec.h"
#include "runner/policy/bounds.h"
#include "runner/service.h"

namespace hutch::runner {

// Throws a 400 unless the id follows the rule for sandbox names.
void check_id(const std::string& id);

struct Permitted {
  Policy policy;
  config::Embedding embedding;
};

// The sandbox that a request asks for. Throws a 4xx if the operator doesn't offer it. Creates nothing. It completes the
// spec's project, profiles and sandbox. A guest brings its sandbox's name.
Permitted permitted_sandbox(const Service& service, AgentSpec& spec);

// For a spec that has been completed.
Bounds bounds_of(const Service& service, const AgentSpec& spec);

}  // namespace hutch::runner
