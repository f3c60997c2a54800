#pragma once

#include "runner/e2b/sandboxes.h"

// A sandbox in E2B's own shapes.
namespace hutch::runner::e2b {

// The release of E2B's server inside whose behaviour this follows. Clients choose their features by it.
constexpr const char* envd_version = "0.6.4";

// For a list.
boost::json::object summary_of(const Sandboxes& sandboxes, const AgentRecord& record);
boost::json::object details_of(const Sandboxes& sandboxes, const AgentRecord& record);
// What a client needs to connect.
boost::json::object credentials_of(const Sandboxes& sandboxes, const AgentSpec& spec);
// Takes a sample, and returns the last ones that were taken.
boost::json::array sample_metrics(Sandboxes& sandboxes, const AgentRecord& record);

}  // namespace hutch::runner::e2b
