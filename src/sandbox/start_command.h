#pragma once

#include "protocol/messages.h"
#include "protocol/plan.h"
#include "sys/fd.h"

namespace hutch::sandbox {

using StartResult = std::variant<protocol::Started, protocol::NotStarted>;

// Starts a command, through the plan's wrapper, in a process group of its own. With a `terminal` it
// joins the caller's session as the foreground group.
StartResult start_command(const protocol::ProcessPlan& process, const protocol::Spawn& request,
                          const std::array<int, 3>& streams, int terminal = -1);

Strings environment_of(const protocol::ProcessPlan& process, const Strings& overrides = {});

}  // namespace hutch::sandbox
