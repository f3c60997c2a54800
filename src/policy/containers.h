#pragma once

#include "policy/caller.h"
#include "protocol/plan.h"

// What a container engine needs from the host. Each throws, with the remedy, if it is missing.
namespace hutch::policy {

protocol::SubordinateIds find_subordinate_ids(const Caller& caller);
std::string find_podman();

}  // namespace hutch::policy
