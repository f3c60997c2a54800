#pragma once

#include "gateway/context.h"

namespace hutch::gateway {

// HTTP CONNECT, and plain HTTP requests with absolute URLs.
Task<> serve_proxy(Context& context, Socket client, bool is_for_git);

}  // namespace hutch::gateway
