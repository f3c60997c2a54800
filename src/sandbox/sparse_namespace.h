#pragma once

#include "plan/plan.h"
#include "sys/fd.h"

// A new mount namespace starts as a copy of the host's whole table, which costs time for every mount.
// With OPEN_TREE_NAMESPACE (Linux 7.0), only the mounts below the granted paths are copied.
namespace hutch::sandbox {

// True if the kernel has it, and the view is a plain allowlist.
bool can_skip_host_mounts(const plan::Plan& plan);
// The kernel's part in that.
bool has_sparse_namespaces();

// For a process that is still in the host's mount namespace. Adds the view's binds to `mounts`, and
// ends in a namespace whose root is the host's /proc. If the kernel refuses a tree, it makes an
// ordinary namespace instead, and returns false.
bool enter_sparse_namespace(const plan::View& view, std::vector<sys::Fd>& mounts);

}  // namespace hutch::sandbox
