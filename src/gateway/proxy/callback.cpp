#include "gateway/proxy/callback.h"

#include "gateway/proxy/tunnel.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

// With SO_REUSEADDR, a bind fails only if another socket listens there, and gets in the way of none.
bool is_served_inside(const Context& context, const sys::SocketAddress& place) {
  const sys::Fd probe = context.socket_inside(AF_INET);
  const int on = 1;
  ::setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return ::bind(probe.get(), place.get(), place.size) == -1 && errno == EADDRINUSE;
}

void follow_server(Context& context, uint16_t port, std::shared_ptr<http::Acceptor>& published) try {
  const auto loopback = sys::Address::v4(plan::loopback_address);
  if (!is_served_inside(context, {loopback, port})) {
    if (published) std::exchange(published, nullptr)->close();
  } else if (!published) {
    sys::Fd listener = sys::open_socket(AF_INET, SOCK_STREAM);
    sys::serve_on(listener.get(), loopback, port);
    published = context.listen(std::move(listener), AF_INET, [&context, port](Socket client) {
      return serve_published(context, std::move(client), port);
    });
  }
} catch (const sys::Error& error) {
  // Any other failure is that of a sandbox that has ended, or is tried again soon.
  if (error.code() == EADDRINUSE) {
    context.connections.warn(
        sys::format("a login can't call back to port {}, which is taken on the host; end what listens there", port));
  }
}

}  // namespace

Task<> publish_while_served(Context& context, uint16_t port) {
  std::shared_ptr<http::Acceptor> published;
  for (asio::steady_timer pause(context.io);;) {
    follow_server(context, port, published);
    pause.expires_after(Milliseconds(250));
    co_await pause.async_wait(asio::use_awaitable);
  }
}

}  // namespace hutch::gateway
