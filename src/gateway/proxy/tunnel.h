#pragma once

#include "gateway/proxy/dialer.h"

namespace hutch::gateway {

// Copies both ways until both have ended. With a `tls_name`, a TLS hello from inside that names
// another server is refused. `early_bytes` were already read from inside.
Task<> run_tunnel(Context& context, const LoggedConnection& logged, Socket& inside, Socket& outside,
                  std::string tls_name, std::string early_bytes = "");

// A connection to an allowed name's stub address, or to an allowed literal address.
Task<> serve_direct(Context& context, Socket client, std::string host, uint16_t port);
Task<> serve_host_port(Context& context, Socket client, uint16_t port);
Task<> serve_published(Context& context, Socket client, uint16_t port);

}  // namespace hutch::gateway
