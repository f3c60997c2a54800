#pragma once

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

// Passes a request on to the server on `port` inside, without any of hutch's tokens.
void forward_to_port(Sandboxes& sandboxes, const AgentRecord& record, uint16_t port, const Request& request,
                     http::Stream& connection);

}  // namespace hutch::runner::e2b
