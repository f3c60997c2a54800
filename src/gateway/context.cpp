#include "gateway/context.h"

#include "sys/error.h"

namespace hutch::gateway {

sys::Fd Context::socket_inside(int family) const {
  init.send(protocol::OpenSocket{family});
  auto answer = init.receive();
  if (!answer || answer->descriptors.empty()) throw sys::Error("cannot make a socket in the sandbox");
  return std::move(answer->descriptors[0]);
}

Task<> accept_all(Context& context, sys::Fd listener, sys::Address address, std::function<Task<>(Socket)> serve) {
  // Every listener is on a loopback device, where pacing such as BBR's only costs time.
  constexpr std::string_view unpaced = "reno";
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
  asio::ip::tcp::acceptor acceptor(context.io, tcp_for(address), listener.release());
  for (;;) {
    ErrorCode error;
    Socket client = co_await acceptor.async_accept(into(error));
    if (!error) {
      client.set_option(asio::ip::tcp::no_delay(true), error);
      start(context.io, serve(std::move(client)));
    } else {
      asio::steady_timer pause(context.io, Milliseconds(50));  // Out of descriptors, most likely.
      co_await pause.async_wait(asio::use_awaitable);
    }
  }
}

}  // namespace hutch::gateway
