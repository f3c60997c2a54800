#pragma once

#include "sys/event_loop.h"

namespace hutch::sys {

// Call it before a fork. It fills the holes that the heap has, for good: otherwise both processes
// would allocate in them, and each would end up with a copy of every page.
void keep_heap_shared();

// Gives back the heap and stack pages that only the set-up used, once it is clear that the run is
// no short one.
[[nodiscard]] Watch shed_memory_later(EventLoop& loop);

}  // namespace hutch::sys
