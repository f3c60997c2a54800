#include "gateway/gateway.h"

#include "gateway/confine.h"
#include "gateway/credentials/relay.h"
#include "gateway/dns/stub.h"
#include "gateway/proxy/callback.h"
#include "gateway/proxy/proxy.h"
#include "gateway/proxy/tunnel.h"
// After asio.h.
#include <boost/asio/posix/stream_descriptor.hpp>

#include "sys/error.h"

namespace hutch::gateway {
namespace {

using plan::Listener;

Task<> serve_connection(Context& context, Stub& stub, Relays& relays, const Listener& listener, Socket client) {
  switch (listener.role) {
    case Listener::Role::proxy:
      return serve_proxy(context, std::move(client));
    case Listener::Role::direct:
      return serve_direct(context, std::move(client), listener.address.text(), listener.port);
    case Listener::Role::host_port:
      return serve_host_port(context, std::move(client), listener.port);
    case Listener::Role::publish:
      return serve_published(context, std::move(client), listener.target);
    case Listener::Role::relay:
      return relays.serve(std::move(client), listener.target);
    default:
      return stub.serve_tcp(std::move(client));
  }
}

// A command may write and exit at once; what it wrote should still arrive.
void finish_sending(Context& context) {
  const auto deadline = Clock::now() + Milliseconds(1000);
  context.io.restart();
  while (Clock::now() < deadline && context.io.poll_one() > 0) {
  }
  while (context.connections.is_sending() && context.io.run_one_until(deadline) > 0) {
  }
}

}  // namespace

void run_gateway(const ipc::Channel& supervisor) {
  auto order = supervisor.receive();
  const auto* plan = order ? order->as<plan::NetworkPlan>() : nullptr;
  if (plan == nullptr) throw sys::Error("the gateway got no plan");
  auto& descriptors = order->descriptors;
  constexpr size_t first_listener = 2;
  descriptors.resize(first_listener + plan->listeners.size() + 1);

  asio::io_context io(1);
  ConnectionLog connections(supervisor, std::move(descriptors.back()));
  Context context{.io = io, .plan = *plan, .connections = connections, .init = ipc::Channel(std::move(descriptors[0]))};
  Stub stub(context);
  Relays relays(context, ipc::Channel(std::move(descriptors[1])));
  if (has_tls_proxy()) context.proxy_trust.emplace(asio::ssl::context::tls_client).set_default_verify_paths();
  sys::set_descriptor_limit();
  asio::posix::stream_descriptor lifeline(io, sys::duplicate(supervisor.fd()).release());
  confine_gateway();

  for (size_t i = 0; i < plan->listeners.size(); ++i) {
    const Listener& listener = plan->listeners[i];
    sys::Fd socket = std::move(descriptors[first_listener + i]);
    const auto serve = [&context, &stub, &relays, &listener](Socket client) {
      return serve_connection(context, stub, relays, listener, std::move(client));
    };
    if (listener.role == Listener::Role::dns_udp) {
      context.start(stub.serve_udp(std::move(socket)));
    } else {
      context.listen(std::move(socket), listener.address.family(), serve);
    }
  }
  for (const uint16_t port : plan->callback_ports) context.start(publish_while_served(context, port));
  lifeline.async_wait(asio::posix::descriptor_base::wait_read, [&](const ErrorCode&) { io.stop(); });
  // Asio made the shared socket non-blocking, which would drop denials when the supervisor is busy.
  lifeline.native_non_blocking(false);
  io.run();
  finish_sending(context);
  connections.log_open_connections();
  ::_exit(0);  // Without waiting for a thread that is stuck in a lookup.
}

}  // namespace hutch::gateway
