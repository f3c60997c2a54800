#pragma once

#include "ipc/messages.h"
#include "plan/plan.h"
#include "sys/fd.h"

namespace hutch::sandbox {

using StartResult = std::variant<ipc::Started, ipc::NotStarted>;

// Starts a command, through the plan's wrapper, in a process group of its own. With a `terminal` it
// joins the caller's session as the foreground group. `streams` are descriptors 0 to 2, then the request's inherited
// ones. If neither the plan nor the request has a directory, it stays in this process's.
StartResult start_command(const plan::ProcessPlan& process, const ipc::Spawn& request, const std::vector<int>& streams,
                          int terminal = -1);

Strings environment_of(const plan::ProcessPlan& process, const Strings& overrides = {});

}  // namespace hutch::sandbox
