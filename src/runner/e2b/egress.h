#pragma once

#include "runner/policy/permitted.h"

namespace hutch::runner::e2b {

// hutch's rules for a sandbox's `network` and `allow_internet_access`. With neither, it is all that the ceiling and the
// template permit. Throws a 403 for more than that, and a 501 for what isn't served.
plan::Egress egress_of(const Service& service, const AgentSpec& spec);

}  // namespace hutch::runner::e2b
