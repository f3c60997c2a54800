#include "gateway/proxy/tunnel.h"

#include <algorithm>
#include <boost/asio/write.hpp>

#include "gateway/git/offer.h"
#include "gateway/packages/registries.h"
#include "gateway/proxy/client_hello.h"
#include "gateway/proxy/splice.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

Task<> pump(Context& context, Socket& from, Socket& to, uint64_t& count) {
  std::array<char, 2048> block;
  ErrorCode error;
  for (;;) {
    const size_t size = co_await from.async_read_some(asio::buffer(block), into(error));
    if (error == asio::error::eof) break;
    if (error) sys::fail("forward", error.value());
    const size_t written = to.write_some(asio::buffer(block, size), error);
    if (written < size) co_await asio::async_write(to, asio::buffer(block, size) + written, asio::use_awaitable);
    count += size;
    if (size == block.size()) count += co_await splice_burst(context, from, to);
  }
  to.shutdown(Socket::shutdown_send, error);
}

ErrorCode append_waiting(Socket& from, std::string& bytes) {
  std::array<char, 4096> block;
  ErrorCode error;
  bytes.append(block.data(), from.read_some(asio::buffer(block), error));
  return error;
}

Task<> check_hello(Socket& inside, std::string& bytes, const std::string& name) {
  ClientHello hello = inspect_client_hello(bytes);
  while (hello.state == ClientHello::State::incomplete) {
    const ErrorCode error = append_waiting(inside, bytes);
    if (error == asio::error::would_block) {
      co_await inside.async_wait(Socket::wait_read, asio::use_awaitable);
    } else if (error) {
      co_return;  // Nothing can follow that would complete a hello.
    }
    hello = inspect_client_hello(bytes);
  }
  if (hello.state == ClientHello::State::malformed) throw Refused({.reason = "its TLS hello is malformed"});
  if (!hello.server_name.empty() && rules::canonical_host(hello.server_name) != name) {
    throw Refused(
        {.reason = "its TLS hello names another server, " + sys::printable(hello.server_name.substr(0, 255))});
  }
}

Task<> send_out(Context& context, const LoggedConnection& logged, Socket& inside, Socket& outside, std::string tls_name,
                std::string bytes) {
  if (!tls_name.empty()) co_await check_hello(inside, bytes, tls_name);
  if (!bytes.empty()) logged->sent += co_await asio::async_write(outside, asio::buffer(bytes), asio::use_awaitable);
  std::string().swap(bytes);
  co_await pump(context, inside, outside, logged->sent);
  logged->may_send_more = false;
}

// Runs `connect_and_tunnel`, and records why it failed if it does.
Task<> attend(Context& context, const LoggedConnection& logged, Socket& client, Task<> connect_and_tunnel) {
  logged->may_send_more = true;
  logged->close = [&client] { http::abort_connection(client); };
  try {
    if (!logged.has_room()) throw Refused(LoggedConnection::no_room());
    co_await std::move(connect_and_tunnel);
    co_return;
  } catch (const Refused& refused) {
    logged.deny(refused.refusal, refused.is_expected);
  } catch (const std::exception& error) {
    logged->outcome = ConnectionOutcome::failed;
    context.connections.note_failure(error);
  }
  http::abort_connection(client);
}

Task<> tunnel_direct(Context& context, const LoggedConnection& logged, Socket& client) {
  const Destination destination{.host = logged->host, .port = logged->port};
  const bool is_lent_now = co_await await_remote(context, logged, false);
  if (is_lent_now) {
    logged->may_send_more = false;
    co_return co_await tell_ssh_to_retry(client);
  }
  const bool is_registry = co_await context.registries->takes(destination.host, destination.port);
  std::optional<Dialed> dialed;
  if (!is_registry) dialed = co_await dial_unless_lent(context, logged, destination);
  if (!dialed) {
    logged->may_send_more = false;
    logged->host.clear();  // It is logged from here on as what it has become.
    context.start(context.intercept(std::move(client), {destination.host, destination.port}, ""));
    co_return;
  }
  Dialed& server = *dialed;
  if (!server.early_bytes.empty())
    logged->received += co_await asio::async_write(client, asio::buffer(server.early_bytes), asio::use_awaitable);
  const std::string tls_name = sys::Address::parse(destination.host) ? "" : destination.host;
  co_await run_tunnel(context, logged, client, server.socket, tls_name);
}

Task<> tunnel_loopback(Context& context, const LoggedConnection& logged, Socket& client, bool server_is_inside) {
  Socket server = co_await dial_loopback(context, logged->port, server_is_inside);
  Socket& inside = server_is_inside ? server : client;
  Socket& outside = server_is_inside ? client : server;
  co_await run_tunnel(context, logged, inside, outside, "");
}

}  // namespace

Task<> run_tunnel(Context& context, const LoggedConnection& logged, Socket& inside, Socket& outside,
                  std::string tls_name, std::string early_bytes) {
  inside.non_blocking(true);
  outside.non_blocking(true);
  logged->may_send_more = true;
  logged->close = [&inside, &outside] {
    http::abort_connection(inside);
    http::abort_connection(outside);
  };
  Task<> out = send_out(context, logged, inside, outside, std::move(tls_name), std::move(early_bytes));
  Task<> back = pump(context, outside, inside, logged->received);
  try {
    co_await http::run_both(inside, outside, std::move(out), std::move(back));
  } catch (const Refused& refused) {
    logged.deny(refused.refusal);
  } catch (const std::exception& error) {
    logged->outcome = ConnectionOutcome::reset;
    context.connections.note_failure(error);
  }
  logged->may_send_more = false;
  logged->close = nullptr;
}

Task<> serve_direct(Context& context, Socket client, std::string host, uint16_t port) {
  const LoggedConnection logged(context.connections, Via::direct, std::move(host), port);
  co_await attend(context, logged, client, tunnel_direct(context, logged, client));
}

Task<> serve_host_port(Context& context, Socket client, uint16_t port) {
  const LoggedConnection logged(context.connections, Via::host_port, "localhost", port);
  co_await attend(context, logged, client, tunnel_loopback(context, logged, client, false));
}

Task<> serve_published(Context& context, Socket client, uint16_t port) {
  const LoggedConnection logged(context.connections, Via::publish, "localhost", port);
  ErrorCode ignored;
  const auto own = client.local_endpoint(ignored);
  logged->listening_port = ntohs(reinterpret_cast<const sockaddr_in*>(own.data())->sin_port);
  co_await attend(context, logged, client, tunnel_loopback(context, logged, client, true));
}

}  // namespace hutch::gateway
