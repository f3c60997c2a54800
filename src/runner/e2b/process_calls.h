#pragma once

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

// A listed command with no input, that no client reads yet. The listing has none of its variables.
std::shared_ptr<RunningProcess> start_unattended(Keeper& keeper, const Inside& sandbox, const ipc::Spawn& request,
                                                 const std::string& tag);

// The service process.Process.
std::optional<Reply> answer_process_call(Keeper& keeper, const Inside& sandbox, const std::string& method, Call& call);

}  // namespace hutch::runner::e2b
