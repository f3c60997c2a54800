#pragma once

#include "plan/plan.h"

namespace hutch::sandbox {

// Gives up every capability but those in the bit set `kept`, for good, and checks that it worked.
void drop_privileges(uint64_t kept = 0);

// Its two halves. The first takes away nothing that this process holds, so it can come before set-up.
void bound_capabilities(uint64_t kept = 0);
void shed_capabilities(uint64_t kept = 0);

// For root in an image: those over files and users, and none over mounts, the network or other processes' memory.
void keep_only_roots_privileges();

// Overwrites the environment and arguments that this process inherited from the supervisor.
void forget_host_strings();

void restrict_resources(const plan::Limits& limits);
void restrict_sockets(const plan::ProcessPlan& process);
// It refuses nothing that building a view needs.
void restrict_syscalls(plan::SyscallFilter filter);
// Fakes and traps. Returns the listener for the plan's traps, if it has any and the kernel can give one.
sys::Fd divert_syscalls(const plan::ProcessPlan& process);

}  // namespace hutch::sandbox
