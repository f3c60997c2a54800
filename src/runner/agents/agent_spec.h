#pragma once

#include <boost/json.hpp>

#include "ipc/runner_options.h"
#include "plan/network_plan.h"

namespace hutch::runner {

// What an agent is made from.
struct AgentSpec {
  static AgentSpec parse(const std::string& id, const std::string& stored);
  [[nodiscard]] std::string stored() const;

  std::string id;
  std::string project;  // In a request, relative to the first projects directory; empty for that itself.
  Strings profiles;
  std::string job;
  boost::json::object policy;
  ipc::Labels labels;
  std::string sandbox;    // Its name.
  int64_t created = 0;    // In milliseconds since the epoch.
  bool is_guest = false;  // It has a home of its own, and no project. Its profile is the operator's choice.
  std::optional<plan::Egress> egress;
  boost::json::object e2b;  // What only that protocol knows of it.
};

}  // namespace hutch::runner
