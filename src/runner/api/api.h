#pragma once

#include "runner/agents/agents.h"

namespace hutch::runner {

// The routes of share/openapi.yaml, on api.sock.
http::Server::Options platform_api(Service& service, Agents& agents);
// The same on --listen, for whoever has the token.
http::Server::Options network_api(Service& service, Agents& agents);

}  // namespace hutch::runner
