#include "gateway/context.h"

#include <netinet/tcp.h>

#include "sys/error.h"

namespace hutch::gateway {

sys::Fd Context::socket_inside(int family) const {
  init.send(ipc::OpenSocket{family});
  auto answer = init.receive();
  if (!answer || answer->descriptors.empty()) throw sys::Error("cannot make a socket in the sandbox");
  return std::move(answer->descriptors[0]);
}

void Context::start(Task<> task) const {
  asio::co_spawn(io, std::move(task), [&log = connections](const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      log.note_failure(error, true);
    }
  });
}

Task<> Context::accept_all(std::shared_ptr<http::Acceptor> acceptor, std::function<Task<>(Socket)> serve) {
  std::function<void(Socket)> admit = [&](Socket client) { start(serve(std::move(client))); };
  std::function<void()> on_shortage = [this] { connections.warn_of_shortage(); };
  co_await http::accept_each(*acceptor, spare_descriptor, admit, on_shortage);
}

std::shared_ptr<http::Acceptor> Context::listen(sys::Fd listener, int family, std::function<Task<>(Socket)> serve) {
  // Every listener is on a loopback device, where pacing such as BBR's only costs time.
  constexpr std::string_view unpaced = "reno";
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
  auto acceptor = std::make_shared<http::Acceptor>(io, http::protocol_of(family), listener.release());
  start(accept_all(acceptor, [serve = std::move(serve)](Socket client) {
    const int on = 1;
    ::setsockopt(client.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return serve(std::move(client));
  }));
  return acceptor;
}

}  // namespace hutch::gateway
