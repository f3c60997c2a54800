#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

namespace hutch::sandbox {

// The body of a child of init's that answers one FileCall. It is confined as any command is.
int answer_file_call(const plan::ProcessPlan& process, const ipc::FileCall& call, const ipc::AnswerChannel& asker);

}  // namespace hutch::sandbox
