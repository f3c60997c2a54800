#include "gateway/dns/stub.h"

#include <boost/asio/ip/udp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "gateway/dns/packets.h"
#include "gateway/proxy/tunnel.h"
#include "sys/error.h"

namespace hutch::gateway {

std::optional<sys::Address> Stub::address_for(const std::string& name) {
  if (const auto known = addresses_.find(name); known != addresses_.end()) return known->second;
  if (addresses_.size() == max_names) return std::nullopt;
  const auto address = context_.plan.first_name_address.plus(addresses_.size());
  addresses_.emplace(name, address);
  for (const uint16_t port : context_.plan.rules.ports_of(name)) {
    try {
      sys::Fd listener = context_.socket_inside(AF_INET);
      sys::serve_on(listener.get(), address, port);
      context_.listen(std::move(listener), AF_INET, [this, name, port](Socket client) {
        return serve_direct(context_, std::move(client), name, port);
      });
    } catch (const sys::Error& error) {
      context_.connections.warn(
          sys::format("{} is reachable only by proxy ({}); a server inside should bind 127.0.0.1, not every address",
                      rules::host_port_text(name, port), error.what()));
    }
  }
  return address;
}

std::optional<std::string> Stub::answer(std::string_view packet) {
  const auto query = parse_dns_query(packet);
  if (!query) return std::nullopt;
  const auto name = sys::Address::parse(query->name) ? std::nullopt : rules::canonical_host(query->name);
  auto refusal = name ? context_.plan.rules.check_host(*name, 0) : rules::Refusal{.reason = "not a host name"};
  // Clients ask for both kinds of address at once; counting one kind counts each attempt once.
  if (!query->wants_ipv4) return dns_answer(*query, refusal ? DnsCode::no_such_name : DnsCode::ok);
  if (const auto address = refusal ? std::nullopt : address_for(name.value_or("")))
    return dns_answer(*query, DnsCode::ok, address);
  const LoggedConnection logged(context_.connections, Via::dns, name.value_or(query->name));
  logged.deny(refusal.value_or(rules::Refusal{.reason = sys::format("over {} names were looked up", max_names)}));
  return dns_answer(*query, refusal ? DnsCode::no_such_name : DnsCode::server_failure);
}

Task<> Stub::serve_udp(sys::Fd listener) {
  asio::ip::udp::socket socket(context_.io, asio::ip::udp::v4(), listener.release());
  socket.non_blocking(true);
  std::array<char, 1500> packet;
  for (;;) {
    asio::ip::udp::endpoint asker;
    ErrorCode error;
    const size_t size = co_await socket.async_receive_from(asio::buffer(packet), asker, into(error));
    if (const auto reply = answer({packet.data(), size})) socket.send_to(asio::buffer(*reply), asker, 0, error);
  }
}

Task<> Stub::serve_tcp(Socket client) {
  const LoggedConnection logged(context_.connections, Via::dns);
  if (!logged.has_room()) co_return;
  for (;;) {
    std::array<unsigned char, 2> length{};
    co_await asio::async_read(client, asio::buffer(length), asio::use_awaitable);
    std::string packet((length[0] << 8) | length[1], '\0');
    if (packet.size() > 1500) co_return;
    co_await asio::async_read(client, asio::buffer(packet), asio::use_awaitable);
    auto reply = answer(packet);
    if (!reply) co_return;
    reply->insert(0, {static_cast<char>(reply->size() >> 8), static_cast<char>(reply->size())});
    co_await asio::async_write(client, asio::buffer(*reply), asio::use_awaitable);
  }
}

}  // namespace hutch::gateway
