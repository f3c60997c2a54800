#pragma once

#include <string>

#include "sys/fd.h"

// Sockets are named through their directory's descriptor, so its path may have any length.
namespace hutch::sys {

// The socket gets mode 0600.
Fd listen_unix(int directory, const std::string& name, int type);

// On failure the result is empty and errno says why.
Fd connect_unix(int directory, const std::string& name, int type);

// True if the peer has our uid and our user namespace. A sandbox has only the first.
bool is_trusted_peer(int connection);

}  // namespace hutch::sys
