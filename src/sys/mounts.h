#pragma once

#include <sys/mount.h>

#include <cstdint>
#include <string>

#include "sys/fd.h"

// The descriptor-based mount API. `name` is only for error messages.
namespace hutch::sys {

// An empty value makes the option a flag.
using MountOptions = std::vector<std::pair<std::string, std::string>>;

Fd new_mount(const std::string& type, const MountOptions& options, unsigned attributes);
Fd clone_tree(int source, const std::string& name);
void restrict_mount(int mount, uint64_t attributes, bool recursive, const std::string& name, uint64_t propagation = 0);
// With an `entry`, on that in the directory `target`. A link there is not followed.
void attach_mount(int mount, int target, const std::string& name, const char* entry = "");

// A user namespace that maps root to nobody, and nothing else. Only root can make one.
Fd make_disowning_namespace();

// A read-only copy of the tree at `path` in which root owns nothing, so that root gets the rights
// of "other". It needs root on the host and file systems with id-mapped mounts.
Fd clone_disowned_tree(const std::string& path, int disowning_namespace);

}  // namespace hutch::sys
