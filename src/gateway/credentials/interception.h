#pragma once

#include "gateway/credentials/lender.h"

namespace hutch::gateway {

// Answers in a server's place, and judges each request: it gets a secret, passes as it is, or is refused.
Task<> serve_intercepted(Lender& lender, asio::ssl::context& identity, Socket client, rules::HostPort place,
                         std::string early_bytes);

}  // namespace hutch::gateway
