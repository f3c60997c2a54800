#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <span>

#include "sys/fd.h"

namespace hutch::sys {

using SeccompFilter = std::span<const sock_filter>;

// The calls of a command that go to a listener. Each level adds to the one before.
enum class Traps : uint8_t {
  none,
  renames,
  folders,   // mkdir and rmdir.
  removals,  // unlink.
  files,     // Creating a file as git and shells do.
  hidden,    // Opening a file to read it, as git does.
  all,       // Every usual way to open, run or look at a path.
};

// Compiled at build time from src/filters.
SeccompFilter command_filter(bool nested);
SeccompFilter trap_filter(Traps traps);  // Not for `none`.
SeccompFilter fixed_affinity_filter();
SeccompFilter read_only_filter();
SeccompFilter faked_ids_filter();
SeccompFilter fixed_namespaces_filter();
SeccompFilter gateway_filter();
SeccompFilter engine_filter();
SeccompFilter mounter_filter();
SeccompFilter reader_filter();

void load_filter(SeccompFilter filter);

// Loads the filter of one of hutch's own processes, and limits it to 2 GiB of memory.
void confine_self(SeccompFilter filter);
// Returns the listener. Empty, with nothing loaded, if an outer filter has one already or the kernel has none.
Fd load_listening_filter(SeccompFilter filter);

}  // namespace hutch::sys
