#pragma once

#include "runner/agents/agents.h"

namespace hutch::runner {

constexpr Milliseconds default_grace{5000};

// The routes of api.sock, as share/openapi.yaml describes them.
http::Server::Options platform_api(Service& service, Agents& agents);

}  // namespace hutch::runner
