#pragma once

#include "ipc/channel.h"
#include "plan/plan.h"

// The steps that only an unsupervised command has, as bubblewrap's callers expect them.
namespace hutch::sandbox {

// Sets the host name and moves to the final user namespace. It needs the capabilities.
void settle_namespaces(const plan::Plan& plan, int self);

// Becomes the command, or a reaper that starts it and tells the supervisor how it ended.
int run_direct(const plan::DirectCommand& command, const ipc::InitChannel& supervisor, sys::Fd self);

}  // namespace hutch::sandbox
