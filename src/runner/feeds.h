#pragma once

#include "runner/connection.h"
#include "runner/store.h"

// Replies of JSON lines, from a cursor on. With follow=1 they go on until the server stops.
namespace hutch::runner {

void stream_events(Store& store, const Request& request, Connection& connection);
void stream_messages(Store& store, const std::string& agent, const Request& request, Connection& connection);

}  // namespace hutch::runner
