#pragma once

#include "protocol/channel.h"
#include "protocol/plan.h"

// The steps that only an unsupervised command has, as bubblewrap's callers expect them.
namespace hutch::sandbox {

// Sets the host name and moves to the final user namespace. It needs the capabilities.
void settle_namespaces(const protocol::Plan& plan, int self);

// Becomes the command, or a reaper that starts it and tells the supervisor how it ended.
int run_direct(const protocol::DirectCommand& command, const protocol::Channel& supervisor, sys::Fd self);

}  // namespace hutch::sandbox
