#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

namespace hutch::sandbox {

// The body of a process that stands between init and one command, and tells `init` what becomes of
// it. A terminal needs one as session leader, because the kernel ignores Ctrl-Z for a group whose
// parent is in another session. A contained command needs one to adopt and end its descendants.
int lead_session(const plan::ProcessPlan& process, const ipc::Spawn& request, std::vector<int> streams,
                 const ipc::SessionChannel& init);

}  // namespace hutch::sandbox
