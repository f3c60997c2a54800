#pragma once

#include <algorithm>
#include <array>
#include <boost/json.hpp>

namespace hutch::runner {

enum class AgentState : uint8_t { idle, running, exited, ended, lost, paused };

// As the API and the store spell them.
constexpr auto agent_state_names =
    std::to_array<std::string_view>({"idle", "running", "exited", "ended", "lost", "paused"});

inline std::string_view name_of(AgentState state) { return agent_state_names.at(static_cast<size_t>(state)); }

inline AgentState state_of(const boost::json::object& status) {
  const std::string_view name = status.at("state").as_string();
  return static_cast<AgentState>(std::ranges::find(agent_state_names, name) - agent_state_names.begin());
}

}  // namespace hutch::runner
