#pragma once

#include "gateway/context.h"

namespace hutch::gateway {

// Publishes a port for as long as something inside listens on it. A browser's login ends with a call
// to such a port, and holding it all day would take it from the host and from other sandboxes.
Task<> publish_while_served(Context& context, uint16_t port);

}  // namespace hutch::gateway
