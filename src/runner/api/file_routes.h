#pragma once

#include "runner/agents/agent.h"

// /v1/agents/{id}/files. The sandbox opens each file, with its own view and rights.
namespace hutch::runner {

// True for a request whose body `receive_file` reads itself, so that no limit holds for it.
bool is_file_upload(const Request& request);

void send_file(const Agent& agent, const Request& request, http::Stream& connection);
Reply receive_file(const Service& service, const Agent& agent, const Request& request, http::Stream& connection);

}  // namespace hutch::runner
