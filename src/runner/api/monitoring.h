#pragma once

#include "runner/agents/agents.h"

namespace hutch::runner {

// A 503 while the store can't be written. A broker that is away is reported, but is no failure.
Reply health(const Service& service);
// In Prometheus's text format.
Reply metrics(const Service& service, const Agents& agents);

}  // namespace hutch::runner
