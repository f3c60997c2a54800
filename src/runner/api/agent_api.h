#pragma once

#include "runner/api/replies.h"
#include "runner/service.h"

namespace hutch::runner {

constexpr size_t max_message_bytes = size_t{64} * 1024;

// What an agent can do on its own socket. The socket is its identity, so no request names an agent.
http::Server::Options agent_api(Service& service, const std::string& agent, const std::string& job);

}  // namespace hutch::runner
