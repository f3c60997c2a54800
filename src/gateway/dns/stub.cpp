#include "gateway/dns/stub.h"

#include <boost/asio/ip/udp.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "gateway/dns/packets.h"
#include "gateway/git/unproxied.h"
#include "gateway/packages/registries.h"
#include "gateway/proxy/tunnel.h"
#include "sys/error.h"

namespace hutch::gateway {

void Stub::listen(const std::string& name, uint16_t port) {
  Name& known = names_.at(name);
  if (!known.ports.try_emplace(port).second) return;
  try {
    sys::Fd listener = context_.socket_inside(AF_INET);
    if (has_tripwire_) {
      sys::must("mark a socket", ::setsockopt, listener.get(), SOL_SOCKET, SO_MARK, &plan::gateway_mark,
                sizeof plan::gateway_mark);
    }
    sys::serve_on(listener.get(), known.address, port);
    known.ports[port] = context_.listen(std::move(listener), AF_INET, [this, name, port](Socket client) {
      if (intercepts_unproxied(context_.plan, name, port))
        return context_.intercept(std::move(client), {name, port}, "");
      return serve_direct(context_, std::move(client), name, port);
    });
  } catch (const sys::Error& error) {
    context_.connections.warn(
        sys::format("{} is reachable only by proxy ({}); a server inside should bind 127.0.0.1, not every address",
                    rules::host_port_text(name, port), error.what()));
  }
}

std::optional<sys::Address> Stub::address_for(const std::string& name) {
  if (const auto known = names_.find(name); known != names_.end()) {
    // A registry may have pointed to it since.
    for (const uint16_t port : context_.registries->ports_of(name)) listen(name, port);
    return known->second.address;
  }
  if (names_.size() == max_names) return std::nullopt;
  // The first of a range can be its clients' own address, whose resets are not dropped.
  const auto address = context_.plan.first_name_address.plus(names_.size() + (has_tripwire_ ? 1 : 0));
  names_[name].address = address;
  by_address_[address] = name;
  auto ports = context_.plan.rules.ports_of(name);
  for (const auto& place : context_.plan.intercepted()) {
    if (place.host == name) ports.push_back(place.port);
  }
  std::ranges::copy(context_.registries->ports_of(name), std::back_inserter(ports));
  for (const uint16_t port : ports) listen(name, port);
  if (ports.empty()) context_.start(report_unless_dialled(name));
  return address;
}

void Stub::hear_new_rules() {
  for (const auto& [name, known] : names_) {
    for (const uint16_t port : context_.plan.rules.ports_of(name)) listen(name, port);
    for (const uint16_t port : context_.registries->ports_of(name)) listen(name, port);
  }
}

void Stub::set_tripwire(sys::Fd tripwire) {
  has_tripwire_ = true;
  context_.start(serve_tripwire(std::move(tripwire)));
}

Task<> Stub::serve_tripwire(sys::Fd tripwire) {
  constexpr size_t most_brief_listeners = 64;
  asio::ip::udp::socket socket(context_.io, asio::ip::udp::v4(), tripwire.release());  // Only for its datagrams.
  for (std::array<uint8_t, 64> packet{};;) {
    const size_t size = co_await socket.async_receive(asio::buffer(packet), asio::use_awaitable);
    const size_t tcp = size_t{4} * (packet[0] & 0x0F);
    if (size < 20 || size < tcp + 4) continue;
    sys::Address address = sys::Address::v4(0);
    std::copy_n(packet.begin() + 16, 4, address.bytes.begin() + 12);
    const auto port = static_cast<uint16_t>((packet.at(tcp + 2) << 8) | packet.at(tcp + 3));
    const auto name = by_address_.find(address);
    if (name == by_address_.end()) continue;
    Name& known = names_.at(name->second);
    known.was_dialled = true;
    if (!known.ports.contains(port) && brief_listeners_ < most_brief_listeners)
      context_.start(listen_for_a_while(name->second, port));
  }
}

// Long enough for the client's next try. Any longer would keep the port from a server inside.
Task<> Stub::listen_for_a_while(std::string name, uint16_t port) {
  ++brief_listeners_;
  listen(name, port);
  asio::steady_timer timer(context_.io, std::chrono::seconds(5));
  co_await timer.async_wait(asio::use_awaitable);
  --brief_listeners_;
  if (!context_.plan.rules.check_host(name, port) || context_.registries->server_at(name, port)) co_return;
  const auto listener = names_.at(name).ports.extract(port);
  if (listener && listener.mapped()) listener.mapped()->close();
}

// As for ping or UDP, which would otherwise fail without a word.
Task<> Stub::report_unless_dialled(std::string name) {
  asio::steady_timer timer(context_.io, std::chrono::seconds(5));
  co_await timer.async_wait(asio::use_awaitable);
  const auto refusal = context_.plan.rules.check_host(name, 0);
  if (refusal && !names_.at(name).was_dialled) LoggedConnection(context_.connections, Via::dns, name).deny(*refusal);
}

std::optional<std::string> Stub::answer(std::string_view packet) {
  const auto query = parse_dns_query(packet);
  if (!query) return std::nullopt;
  const auto name = sys::Address::parse(query->name) ? std::nullopt : rules::canonical_host(query->name);
  auto refusal = name ? context_.plan.rules.check_host(*name, 0) : rules::Refusal{.reason = "not a host name"};
  if (name && (context_.plan.intercepts(*name, 0) || !context_.registries->ports_of(*name).empty())) refusal.reset();
  // A resolver can't wait for the user, so the connection will. Half of the names are kept for allowed ones.
  if (refusal && name && has_tripwire_ && (names_.size() < max_names / 2 || names_.contains(*name)) &&
      context_.questions.would_ask({.host = *name, .refusal = *refusal}))
    refusal.reset();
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
