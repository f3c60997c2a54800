#pragma once

#include "protocol/channel.h"
#include "protocol/plan.h"

namespace hutch::sandbox {

// The body of a process that stands between init and one command, and tells `init` what becomes of
// it. A terminal needs one as session leader, because the kernel ignores Ctrl-Z for a group whose
// parent is in another session. A contained command needs one to adopt and end its descendants.
int keep_command(const protocol::ProcessPlan& process, const protocol::Spawn& request, std::array<int, 3> streams,
                 const protocol::Channel& init);

}  // namespace hutch::sandbox
