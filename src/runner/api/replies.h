#pragma once

#include <boost/json/value.hpp>

#include "http/server.h"
#include "runner/api/api_error.h"

namespace hutch::runner {

using http::Reply;
using http::Request;

Reply json_reply(unsigned status, const boost::json::value& value);
Reply error_reply(const ApiError& error);

// The exception that is being handled, as the API would report it.
ApiError current_error();

// For a server whose every error, thrown by `routes` or its own, has the API's shape.
http::Server::Options api_options(size_t max_connections, size_t max_body_bytes,
                                  std::function<std::optional<Reply>(const Request&, http::Stream&)> routes);

}  // namespace hutch::runner
