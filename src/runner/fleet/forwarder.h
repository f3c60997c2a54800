#pragma once

#include "runner/service.h"

namespace hutch::runner {

// Copies the runner's events to the broker, in order, until `stop`.
void forward_events(Service& service, const std::stop_token& stop);

// Gives the broker two seconds to catch up, if it is there.
void await_forwarding(const Service& service);

}  // namespace hutch::runner
