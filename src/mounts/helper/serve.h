#pragma once

#include "ipc/engine_messages.h"
#include "sys/fd.h"

namespace hutch::mounts {

// The body of the file helper. It joins the sandbox and confines itself before it takes a call.
void answer_calls(const ipc::AnswerCalls& request, std::vector<sys::Fd> descriptors);

}  // namespace hutch::mounts
