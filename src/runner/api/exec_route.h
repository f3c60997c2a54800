#pragma once

#include "runner/agents/agents.h"

namespace hutch::runner {

// POST /v1/agents/{id}/exec. Returns nothing if it has streamed the reply, as it does a long one.
std::optional<Reply> exec_command(Service& service, const Agents& agents, const std::string& id, const Request& request,
                                  http::Stream& connection);

}  // namespace hutch::runner
