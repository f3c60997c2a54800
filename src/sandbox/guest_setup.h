#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

// What init does for a guest before its first command.
namespace hutch::sandbox {

// For a machine without other ids: a user namespace in which root's id is the user's. Otherwise empty. Call it before
// the seccomp filter forbids making one.
sys::Fd make_guest_namespace(const plan::ProcessPlan& process);

// Adds what is missing of the accounts, homes and temporary folders. The guest may have done anything to them, and must
// still start, so it returns what went wrong.
Strings set_up_guest(const plan::Plan& plan);

}  // namespace hutch::sandbox
