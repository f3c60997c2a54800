#pragma once

#include "http/asio.h"
#include "ipc/messages.h"
// After asio.h.
#include <boost/asio/ssl/context.hpp>

namespace hutch::gateway {

// Makes a certificate authority that is valid only for the order's names, and adds it to the order's
// stores. It signs one certificate, which the result serves, and its key is then gone.
http::asio::ssl::context make_authority(ipc::Authority& order);

}  // namespace hutch::gateway
