#pragma once

#include "ipc/engine.h"

namespace hutch::changes {

// Stays with a run from before its command starts until after it ends. Returns the last answer.
ipc::Outcome keep_run(const ipc::EngineChannel& supervisor, const sys::Path& state_directory,
                      const ipc::KeepRun& request);

}  // namespace hutch::changes
