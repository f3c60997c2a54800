#pragma once

#include "ipc/channel.h"

namespace hutch::supervisor {

// A remote MCP server's URL and headers, and the secrets in them, as JSON. Its helper ends if `asker` hangs up.
std::string fetch_server_access(const plan::RemoteServer& server, const ipc::AnswerChannel& asker);

}  // namespace hutch::supervisor
