#pragma once

#include "sys/fd.h"

namespace hutch::runner {

// The body of the process that holds a copy of each descriptor on which a sandbox or its command depends. It hands
// them all to each runner that connects. When none returns in time it exits, and so they close.
void keep_descriptors(const sys::Fd& listener);

}  // namespace hutch::runner
