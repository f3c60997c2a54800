#pragma once

#include "sys/process.h"

namespace hutch::http {

// A blocking TCP connection to one of the host's addresses. A read or write that stalls for `limit` fails.
sys::Fd dial(const std::string& host, uint16_t port, Milliseconds limit);
// The same from a socket that was made elsewhere. False if it fails, and errno says why.
bool connect_within(int socket, const struct sockaddr* address, unsigned size, Milliseconds limit);

}  // namespace hutch::http
