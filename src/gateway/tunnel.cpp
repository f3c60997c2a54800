#include "gateway/tunnel.h"

#include <algorithm>
#include <boost/asio/write.hpp>

#include "gateway/client_hello.h"
#include "gateway/splice.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

// With a reset, so that a stream that was cut short doesn't look complete.
void abort(Socket& socket) {
  ErrorCode ignored;
  socket.set_option(Socket::linger(true, 0), ignored);
  socket.close(ignored);
}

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

Task<> check_hello(Socket& inside, std::string& bytes, const std::string& name) {
  ClientHello hello = inspect_client_hello(bytes);
  while (hello.state == ClientHello::State::incomplete) {
    co_await inside.async_wait(Socket::wait_read, asio::use_awaitable);
    std::string block(4096, '\0');
    ErrorCode error;
    bytes.append(block.data(), inside.read_some(asio::buffer(block), error));
    if (error && error != asio::error::would_block) co_return;  // Nothing can follow that would complete a hello.
    hello = inspect_client_hello(bytes);
  }
  if (hello.state == ClientHello::State::malformed) throw Refused({.reason = "its TLS hello is malformed"});
  if (!hello.server_name.empty() && protocol::canonical_host(hello.server_name) != name) {
    throw Refused(
        {.reason = "its TLS hello names another server, " + sys::printable(hello.server_name.substr(0, 255))});
  }
}

Task<> send_out(Context& context, const Visit& visit, Socket& inside, Socket& outside, std::string tls_name,
                std::string bytes) {
  if (!tls_name.empty()) co_await check_hello(inside, bytes, tls_name);
  if (!bytes.empty()) visit->sent += co_await asio::async_write(outside, asio::buffer(bytes), asio::use_awaitable);
  std::string().swap(bytes);
  co_await pump(context, inside, outside, visit->sent);
}

// Runs `connect_and_tunnel`, and records why it failed if it does.
Task<> attend(const Visit& visit, Socket& client, Task<> connect_and_tunnel) {
  visit->may_send_more = true;
  try {
    visit.check_room();
    co_await std::move(connect_and_tunnel);
    co_return;
  } catch (const Refused& refused) {
    visit.deny(refused.refusal);
  } catch (const std::exception&) {
    visit->outcome = "failed";
  }
  abort(client);
}

Task<> tunnel_direct(Context& context, const Visit& visit, Socket& client) {
  const Destination destination{.host = visit->host, .port = visit->port};
  Dialed server = co_await dial(context, destination);
  if (!server.early_bytes.empty())
    visit->received += co_await asio::async_write(client, asio::buffer(server.early_bytes), asio::use_awaitable);
  const std::string tls_name = sys::Address::parse(destination.host) ? "" : destination.host;
  co_await run_tunnel(context, visit, client, server.socket, tls_name);
}

Task<> tunnel_loopback(Context& context, const Visit& visit, Socket& client, bool server_is_inside) {
  Socket server = co_await dial_loopback(context, visit->port, server_is_inside);
  Socket& inside = server_is_inside ? server : client;
  Socket& outside = server_is_inside ? client : server;
  co_await run_tunnel(context, visit, inside, outside, "");
}

}  // namespace

Task<> run_tunnel(Context& context, const Visit& visit, Socket& inside, Socket& outside, std::string tls_name,
                  std::string early_bytes) {
  inside.non_blocking(true);
  outside.non_blocking(true);
  visit->may_send_more = true;
  asio::steady_timer both_ended(context.io, Clock::time_point::max());
  int running = 2;
  std::exception_ptr failure;
  const auto on_end = [&](const std::exception_ptr& error) {
    if (error && !failure) {
      failure = error;
      abort(inside);
      abort(outside);
    }
    if (--running == 0) both_ended.expires_at(Clock::time_point::min());
  };
  asio::co_spawn(context.io, send_out(context, visit, inside, outside, std::move(tls_name), std::move(early_bytes)),
                 [&](const std::exception_ptr& error) {
                   visit->may_send_more = false;
                   on_end(error);
                 });
  asio::co_spawn(context.io, pump(context, outside, inside, visit->received), on_end);
  ErrorCode ignored;
  co_await both_ended.async_wait(into(ignored));
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const Refused& refused) {
    visit.deny(refused.refusal);
  } catch (const std::exception&) {
    visit->outcome = "reset";
  }
}

Task<> serve_direct(Context& context, Socket client, std::string host, uint16_t port) {
  const Visit visit(context.journal, "direct", std::move(host), port);
  co_await attend(visit, client, tunnel_direct(context, visit, client));
}

Task<> serve_host_port(Context& context, Socket client, uint16_t port) {
  const Visit visit(context.journal, "host-port", "localhost", port);
  co_await attend(visit, client, tunnel_loopback(context, visit, client, false));
}

Task<> serve_published(Context& context, Socket client, uint16_t port) {
  const Visit visit(context.journal, "publish", "localhost", port);
  co_await attend(visit, client, tunnel_loopback(context, visit, client, true));
}

}  // namespace hutch::gateway
