#include "gateway/dialer.h"

#include "gateway/http.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

using sys::Address;
using Addresses = std::vector<Address>;

Task<Addresses> resolve(Context& context, std::string host) {
  Addresses addresses;
  if (const auto literal = Address::parse(host)) {
    addresses.push_back(*literal);
    co_return addresses;
  }
  asio::ip::tcp::resolver resolver(context.io);
  ErrorCode error;
  const auto results =
      co_await resolver.async_resolve(host, "0", asio::ip::tcp::resolver::numeric_service, into(error));
  for (const auto& result : results) {
    if (const auto address = Address::parse(result.endpoint().address().to_string())) addresses.push_back(*address);
  }
  co_return addresses;
}

// Drops the addresses that may not be dialled, and throws if that was all of them.
void keep_permitted(const Context& context, const Destination& destination, Addresses& addresses) {
  std::optional<protocol::Refusal> refusal;
  std::erase_if(addresses, [&](const Address& address) {
    if (destination.from_profile && protocol::scope_of(address) != protocol::Scope::unreachable) return false;
    const auto found = context.plan.rules.check_address(address, destination.port);
    if (!refusal) refusal = found;
    return found.has_value();
  });
  if (addresses.empty() && refusal) throw Refused(*refusal);
}

Task<ErrorCode> connect_within(Socket& socket, asio::ip::tcp::endpoint endpoint, Milliseconds limit) {
  asio::steady_timer deadline(socket.get_executor(), limit);
  const auto pending = std::make_shared<Socket*>(&socket);
  deadline.async_wait([pending](const ErrorCode&) {
    ErrorCode ignored;
    if (*pending != nullptr) (*pending)->close(ignored);
  });
  ErrorCode error;
  co_await socket.async_connect(endpoint, into(error));
  *pending = nullptr;
  if (!error) socket.set_option(asio::ip::tcp::no_delay(true), error);
  if (!error) socket.set_option(Socket::keep_alive(true), error);
  co_return error == asio::error::operation_aborted ? asio::error::timed_out : error;
}

Task<Socket> connect_to_any(Context& context, std::string host, Addresses addresses, uint16_t port,
                            bool inside = false) {
  std::string reason = "the name does not resolve";
  for (const auto& address : addresses) {
    Socket socket(context.io);
    if (inside) socket.assign(tcp_for(address), context.socket_inside(address.family()).release());
    const Milliseconds limit(&address == &addresses.back() ? 30'000 : 3000);
    const ErrorCode error = co_await connect_within(socket, endpoint_of(address, port), limit);
    if (!error) co_return socket;
    reason = sys::describe_errno(error.value());
  }
  throw sys::Error("cannot reach " + protocol::host_port_text(host, port) + ": " + reason);
}

Task<> open_tunnel(Dialed& dialed, OuterProxy proxy, std::string authority) {
  std::string request = "CONNECT " + authority + " HTTP/1.1\r\nHost: " + authority + "\r\n";
  if (!proxy.authorization.empty()) request += "Proxy-Authorization: " + proxy.authorization + "\r\n";
  request += "\r\n";
  HttpPeer peer(dialed.socket);
  co_await peer.send(request);
  Parser<false> answer;
  answer.skip(true);
  const bool answered = co_await peer.read_header(answer);
  if (!answered || answer.get().result_int() / 100 != 2) {
    throw sys::Error("the host's proxy refused " + authority +
                     (answered ? " with status " + std::to_string(answer.get().result_int()) : ""));
  }
  dialed.early_bytes = peer.take_buffered();
}

}  // namespace

Task<Dialed> dial(Context& context, Destination destination, bool plain_http) {
  const std::string& host = destination.host;
  if (const auto refusal =
          destination.from_profile ? std::nullopt : context.plan.rules.check_host(host, destination.port))
    throw Refused(*refusal);
  Addresses addresses = co_await resolve(context, host);
  keep_permitted(context, destination, addresses);

  const auto http_proxy = plain_http ? outer_proxy_for("HTTP_PROXY", host, destination.port) : std::nullopt;
  const auto proxy = http_proxy ? http_proxy : outer_proxy_for("HTTPS_PROXY", host, destination.port);
  Dialed dialed{.socket = Socket(context.io), .speaks_to = http_proxy};
  if (!proxy) {
    dialed.socket = co_await connect_to_any(context, host, addresses, destination.port);
    co_return dialed;
  }
  // Behind a proxy, outside names often don't resolve here, and the proxy has to be left to it.
  addresses = co_await resolve(context, proxy->host);
  std::erase_if(addresses,
                [](const Address& address) { return protocol::scope_of(address) == protocol::Scope::unreachable; });
  dialed.socket = co_await connect_to_any(context, proxy->host, addresses, proxy->port);
  if (!http_proxy) co_await open_tunnel(dialed, *proxy, protocol::host_port_text(host, destination.port));
  co_return dialed;
}

Task<Socket> dial_loopback(Context& context, uint16_t port, bool inside) {
  Address six;
  six.bytes.back() = 1;
  return connect_to_any(context, "localhost", {Address::v4(protocol::loopback_address), six}, port, inside);
}

}  // namespace hutch::gateway
