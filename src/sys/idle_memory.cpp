#include "sys/idle_memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

namespace hutch::sys {
namespace {

[[gnu::noinline]] void shed_stack() {
  constexpr size_t deepest_use = size_t{128} * 1024;
  constexpr size_t own_frame = 512;
  const auto page = static_cast<uintptr_t>(::getpagesize());
  char* const here = static_cast<char*>(__builtin_frame_address(0)) - own_frame;
  char* const end = here - (reinterpret_cast<uintptr_t>(here) % page);
  // It fails for the part that the stack never reached, and still frees the rest.
  ::madvise(end - deepest_use, deepest_use, MADV_DONTNEED);
}

}  // namespace

void keep_heap_shared() {
  const void* const unused_top = static_cast<char*>(::sbrk(0)) - ::mallinfo2().keepcost;
  // Small blocks that were freed wait in a list for each size.
  for (size_t size = 24; size < 400; size += 16) {
    for (int most = 2000; most > 0; --most) {
      const void* volatile const block = std::malloc(size);  // Volatile, or the compiler drops the call.
      if (!std::less<>()(+block, unused_top)) break;
    }
  }
}

Watch shed_memory_later(EventLoop& loop) {
  return loop.after(Milliseconds(700), [] {
    ::malloc_trim(0);
    shed_stack();
  });
}

}  // namespace hutch::sys
