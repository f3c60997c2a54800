#pragma once

#include "gateway/asio.h"
#include "gateway/journal.h"

namespace hutch::gateway {

// What all of the gateway's services share. It has one thread, so none of this is locked.
struct Context {
  asio::io_context& io;
  const protocol::NetworkPlan& plan;
  Journal& journal;
  protocol::Channel init;
  std::vector<sys::Pipe> spare_pipes;

  // A new TCP socket in the sandbox's network namespace.
  [[nodiscard]] sys::Fd socket_inside(int family) const;
};

// Accepts on `listener` for ever, and starts a task for each connection.
Task<> accept_all(Context& context, sys::Fd listener, sys::Address address, std::function<Task<>(Socket)> serve);

}  // namespace hutch::gateway
