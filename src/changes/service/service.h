#pragma once

#include "ipc/engine.h"

namespace hutch::changes {

// Takes one request, confines this process to what that needs, and answers it.
void serve(const ipc::EngineChannel& channel);

}  // namespace hutch::changes
