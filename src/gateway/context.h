#pragma once

#include <sys/eventfd.h>

#include "gateway/connection_log.h"
#include "gateway/dns/resolver.h"
#include "gateway/questions.h"
#include "http/peer.h"

namespace hutch::gateway {

namespace asio = http::asio;
namespace beast = http::beast;
using http::ErrorCode;
using http::into;
using http::Socket;
using http::Task;

class Registries;

// What all of the gateway's services share. They run on one thread, so none of this is locked.
struct Context {
  // A task's failure ends that task alone. Unless a peer merely went away, the user hears of it.
  void start(Task<> task) const;
  // A new TCP socket in the sandbox's network namespace.
  [[nodiscard]] sys::Fd socket_inside(int family) const;
  // Starts a task for each connection, until `acceptor` is closed.
  Task<> accept_all(std::shared_ptr<http::Acceptor> acceptor, std::function<Task<>(Socket)> serve);
  // Starts that for a listening TCP socket.
  std::shared_ptr<http::Acceptor> listen(sys::Fd listener, int family, std::function<Task<>(Socket)> serve);

  asio::io_context& io;
  const plan::NetworkPlan& plan;  // Its rules can change whenever a task waits.
  ConnectionLog& connections;
  Questions& questions;
  ipc::SocketChannel init;
  Resolver resolver{io};
  std::optional<asio::ssl::context> proxy_trust;  // For an outer proxy that speaks TLS.
  // Serves a client that dialled a place which the plan intercepts. The bytes were already read from it.
  std::function<Task<>(Socket, rules::HostPort, std::string early_bytes)> intercept;
  Registries* registries = nullptr;
  std::vector<sys::Pipe> spare_pipes;
  sys::Fd spare_descriptor{::eventfd(0, EFD_CLOEXEC)};
};

}  // namespace hutch::gateway
