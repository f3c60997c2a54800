#pragma once

#include "protocol/plan.h"
#include "sys/fd.h"

namespace hutch::sandbox {

// Applies the steps in order, in a new mount namespace, and makes the result the root directory.
void build_view(const protocol::View& view, std::vector<sys::Fd> given_mounts, const char* scratch_point);

// Enters a running sandbox and applies those steps whose target is no longer a mount point.
// The caller must be a throwaway process.
void restore_view(const protocol::View& view, int mount_namespace);

}  // namespace hutch::sandbox
