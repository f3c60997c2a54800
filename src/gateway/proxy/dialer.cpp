#include "gateway/proxy/dialer.h"

#include <netinet/tcp.h>

#include <algorithm>

#include "sys/error.h"

namespace hutch::gateway {
namespace {

using sys::Address;
using Addresses = std::vector<Address>;

// Drops the addresses that may not be dialled, and throws if that was all of them.
void keep_permitted(const Context& context, const Destination& destination, Addresses& addresses) {
  std::optional<rules::Refusal> refusal;
  std::erase_if(addresses, [&](const Address& address) {
    if (destination.from_profile && rules::scope_of(address) != rules::AddressScope::unreachable) return false;
    if (destination.is_registry && rules::scope_of(address) != rules::AddressScope::unreachable &&
        context.plan.rules.denying_rule(address.text(), destination.port) == nullptr)
      return false;
    const auto found = context.plan.rules.check_address(address, destination.port);
    if (!refusal) refusal = found;
    return found.has_value();
  });
  if (addresses.empty() && refusal) throw Refused(*refusal);
}

// A further `connect` says how the first has gone. With a server on this host, it is over at once.
ErrorCode try_connect(Socket& socket, const sys::SocketAddress& place) {
  while (::connect(socket.native_handle(), place.get(), place.size) != 0) {
    if (errno != EINPROGRESS) return {errno, boost::system::system_category()};
  }
  const int on = 1;
  ::setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.native_handle(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  return {};
}

Task<ErrorCode> connect_within(Socket& socket, sys::SocketAddress place, Milliseconds limit) {
  ErrorCode error;
  if (!socket.is_open()) socket.open(http::protocol_of(place.get()->sa_family), error);
  if (!error) socket.native_non_blocking(true, error);
  if (!error) error = try_connect(socket, place);
  while (error == asio::error::already_started) {
    const http::Deadline deadline(socket, limit);
    co_await socket.async_wait(Socket::wait_write, into(error));
    if (!error) error = try_connect(socket, place);
  }
  co_return error == asio::error::operation_aborted ? asio::error::timed_out : error;
}

Task<Socket> connect_to_any(Context& context, std::string host, Addresses addresses, uint16_t port,
                            bool inside = false) {
  int code = 0;
  for (const auto& address : addresses) {
    Socket socket(context.io);
    if (inside) socket.assign(http::protocol_of(address.family()), context.socket_inside(address.family()).release());
    const Milliseconds limit(&address == &addresses.back() ? 30'000 : 3000);
    const sys::SocketAddress place(address, port);
    const ErrorCode error = co_await connect_within(socket, place, limit);
    if (!error) co_return socket;
    code = error.value();
  }
  throw sys::Error(sys::format("cannot reach {}: {}", rules::host_port_text(host, port),
                               code == 0 ? "the name does not resolve" : sys::describe_errno(code)),
                   code);
}

Addresses loopback_addresses() { return {Address::v4(plan::loopback_address), Address::parse("::1").value()}; }

bool is_unspecified(const std::string& host) { return host == "0.0.0.0" || host == "::"; }

// Where a host is if it is the sandbox itself, and no rule has made it mean the outside's.
Addresses own_addresses(const Context& context, const Destination& destination) {
  const auto& [host, port, from_profile, may_be_inside, is_intercepted, is_registry] = destination;
  const rules::HostRules& rules = context.plan.rules;
  if (!may_be_inside || port == plan::proxy_port) return {};
  if (is_unspecified(host)) return loopback_addresses();
  const auto address = Address::parse(host);
  const bool is_open = !rules.check_host(host, port);
  if (address) {
    const bool is_own =
        rules::scope_of(*address) == rules::AddressScope::loopback || *address == Address::v4(plan::gateway_address);
    return is_own && (!is_open || rules.check_address(*address, port)) ? Addresses{*address} : Addresses{};
  }
  if (is_open && std::ranges::count(rules.allow, host, &rules::HostRule::host) > 0) return {};
  if (host == context.plan.host_name) return {Address::parse("127.0.1.1").value()};
  return ("." + host).ends_with(".localhost") ? loopback_addresses() : Addresses{};
}

std::optional<OuterProxy> proxy_for_tunnel(const Destination& destination) {
  const auto proxy = outer_proxy_for("HTTPS_PROXY", destination.host, destination.port);
  return proxy ? proxy : outer_proxy_for("ALL_PROXY", destination.host, destination.port);
}

Task<Socket> connect_to_proxy(Context& context, OuterProxy proxy) {
  Addresses addresses = co_await context.resolver.resolve(proxy.host);
  std::erase_if(addresses,
                [](const Address& address) { return rules::scope_of(address) == rules::AddressScope::unreachable; });
  Socket socket = co_await connect_to_any(context, proxy.host, addresses, proxy.port);
  if (proxy.kind == OuterProxy::Kind::https)
    socket = co_await secure_proxy_connection(context, std::move(socket), proxy.host);
  co_return socket;
}

Task<Dialed> dial_by_rules(Context& context, const LoggedConnection& logged, Destination destination, bool plain_http) {
  const std::string& host = destination.host;
  Dialed dialed{.socket = Socket(context.io)};
  if (const Addresses own = own_addresses(context, destination); !own.empty()) {
    try {
      dialed.socket = co_await connect_to_any(context, host, own, destination.port, true);
      co_return dialed;
    } catch (const sys::Error&) {
      // With no server inside, it may have meant the host's, and the refusal names the flag for that.
      if (is_unspecified(host)) throw;
    }
  }
  if (const auto refusal = destination.from_profile || destination.is_intercepted
                               ? std::nullopt
                               : context.plan.rules.check_host(host, destination.port))
    throw Refused(*refusal);
  Addresses addresses = co_await context.resolver.resolve(host);
  keep_permitted(context, destination, addresses);
  if (!destination.from_profile) logged->addresses = addresses;

  const auto http_proxy = plain_http ? outer_proxy_for("HTTP_PROXY", host, destination.port) : std::nullopt;
  const auto proxy = http_proxy ? http_proxy : proxy_for_tunnel(destination);
  if (!proxy) {
    dialed.socket = co_await connect_to_any(context, host, addresses, destination.port);
    co_return dialed;
  }
  dialed.socket = co_await connect_to_proxy(context, *proxy);
  if (http_proxy && proxy->speaks_http()) {
    dialed.speaks_to = proxy;
    co_return dialed;
  }
  // Behind a proxy, outside names often don't resolve here, and the proxy has to be left to it.
  const std::string onward = proxy->kind == OuterProxy::Kind::socks && !addresses.empty() ? addresses[0].text() : host;
  dialed.early_bytes = co_await open_tunnel(dialed.socket, *proxy, onward, destination.port);
  co_return dialed;
}

}  // namespace

Task<Dialed> dial(Context& context, const LoggedConnection& logged, Destination destination, bool plain_http) {
  // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): it doesn't follow a coroutine past a catch.
  const auto deadline = Clock::now() + context.plan.hold;
  for (;;) {
    plan::Denial denial{.host = destination.host, .port = destination.port};
    try {
      co_return co_await dial_by_rules(context, logged, destination, plain_http);
    } catch (const Refused& refused) {
      denial.refusal = refused.refusal;
    }
    // Nothing is on its way out, so the gateway's end need not wait for it.
    const bool was_sending = std::exchange(logged->may_send_more, false);
    const bool had_packages = context.plan.packages.is_on;
    co_await context.questions.hold(denial, deadline);
    logged->may_send_more = was_sending;
    const plan::Registry* lent = had_packages ? nullptr : context.plan.packages.registry_at(denial.host, denial.port);
    if (lent == nullptr) continue;
    // Node.js reads its authorities only as it starts.
    if (lent->server.tls && lent->ecosystem == plan::Ecosystem::npm)
      throw Refused({.reason = NowRegistry().what()}, true);
    throw NowRegistry();
  }
}

Task<std::optional<Dialed>> dial_unless_lent(Context& context, const LoggedConnection& logged,
                                             Destination destination) {
  try {
    co_return co_await dial(context, logged, destination);
  } catch (const NowRegistry&) {
    co_return std::nullopt;
  }
}

Task<Socket> dial_loopback(Context& context, uint16_t port, bool inside) {
  return connect_to_any(context, "localhost", loopback_addresses(), port, inside);
}

}  // namespace hutch::gateway
