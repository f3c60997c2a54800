#pragma once

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

// The service process.Process.
std::optional<Reply> answer_process_call(Keeper& keeper, const Inside& sandbox, const std::string& method, Call& call);

}  // namespace hutch::runner::e2b
