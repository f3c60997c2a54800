#pragma once

#include "runner/e2b/sandboxes.h"

namespace hutch::runner::e2b {

// Answers GET /envs and /health on a guest's own loopback, where programs expect E2B's server. It holds nothing that a
// command lacks, so it asks for no token. A guest on the host's network goes without.
void serve_inner_port(Service& service, const Inside& sandbox);

}  // namespace hutch::runner::e2b
