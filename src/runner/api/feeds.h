#pragma once

#include "runner/api/replies.h"
#include "runner/store/store.h"

// Replies of JSON lines, from a cursor on. With follow=1 they go on until the server stops.
namespace hutch::runner {

void stream_events(Store& store, const Request& request, http::Stream& connection);
void stream_messages(Store& store, const std::string& agent, const Request& request, http::Stream& connection);

}  // namespace hutch::runner
