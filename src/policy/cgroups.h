#pragma once

#include "sys/text.h"

namespace hutch::policy {

constexpr std::string_view delegation_remedy =
    "run in a systemd user session with Delegate=cpu memory pids on user@.service";

// The nearest cgroup v2 directory in which the caller can make a child with these controllers.
std::optional<std::string> find_delegated_cgroup(const Strings& controllers);

}  // namespace hutch::policy
