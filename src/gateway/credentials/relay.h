#pragma once

#include "gateway/context.h"
// After asio.h.
#include <boost/asio/ssl/context.hpp>

namespace hutch::gateway {

// Passes listed requests on to their upstream, with a credential that the command never holds.
class Relays {
 public:
  // Reads the certificates, so it must come before the gateway confines itself.
  Relays(Context& context, ipc::Channel secret_fetcher);

  Task<> serve(Socket client, uint32_t relay);
  Task<std::string> secret(uint32_t relay);

 private:
  Context& context_;
  ipc::Channel secret_fetcher_;
  std::vector<asio::ssl::context> trust_;
};

}  // namespace hutch::gateway
