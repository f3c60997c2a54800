#pragma once

#include "ipc/channel.h"
#include "sandbox/commands.h"

namespace hutch::sandbox {

// Has the name of the profile, if the sandbox's command is an agent.
constexpr std::string_view agent_variable = "HUTCH_AGENT";

// The background work that an agent leaves, which is about to end with the sandbox. Any other command pays nothing.
class Leftovers {
 public:
  // Before the first command.
  explicit Leftovers(const plan::ProcessPlan& process);

  // Once the agent has ended by itself. Empty if there is nothing to say.
  [[nodiscard]] std::string describe(Commands& commands) const;

 private:
  [[nodiscard]] Strings find(const Commands& commands) const;

  std::string agent_;
  std::vector<pid_t> own_;
};

}  // namespace hutch::sandbox
