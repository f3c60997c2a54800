#pragma once

#include "gateway/context.h"
// After asio.h.
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/thread_pool.hpp>

namespace hutch::gateway {

// Passes listed requests on to their upstream, with a credential that the command never holds.
class Relays {
 public:
  // Reads the certificates, so it must come before the gateway confines itself.
  Relays(Context& context, protocol::Channel secret_keeper);

  Task<> serve(Socket client, uint32_t relay);
  Task<std::string> secret(uint32_t relay);

 private:
  Task<std::string> ask_keeper(uint32_t relay);

  Context& context_;
  protocol::Channel secret_keeper_;
  std::vector<asio::ssl::context> trust_;
  std::unique_ptr<asio::thread_pool> asker_;  // A secret command may take seconds.
};

}  // namespace hutch::gateway
