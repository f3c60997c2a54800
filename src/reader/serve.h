#pragma once

#include "ipc/readers.h"

namespace hutch::reader {

// Answers questions until the channel closes. Before the first, it gives up all but its memory and its descriptors.
void serve(ipc::ReaderChannel channel);

}  // namespace hutch::reader
