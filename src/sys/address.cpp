#include "sys/address.h"

#include <arpa/inet.h>

#include "sys/error.h"

namespace hutch::sys {

std::optional<Address> Address::parse(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  const std::string bare(bracketed ? text.substr(1, text.size() - 2) : text);
  if (bare.find_first_not_of("0123456789abcdefABCDEFxX.:") != std::string::npos) return std::nullopt;
  Address address;
  if (::inet_pton(AF_INET6, bare.c_str(), address.bytes.data()) == 1) return address;
  in_addr number{};
  if (!bracketed && ::inet_aton(bare.c_str(), &number) != 0) return v4(ntohl(number.s_addr));
  return std::nullopt;
}

Address Address::v4(uint32_t number) {
  Address address;
  address.bytes[10] = address.bytes[11] = 0xFF;
  number = htonl(number);
  std::memcpy(&address.bytes[12], &number, 4);
  return address;
}

Address Address::plus(uint32_t count) const {
  uint32_t number = 0;
  std::memcpy(&number, &bytes[12], 4);
  number = htonl(ntohl(number) + count);
  Address later = *this;
  std::memcpy(&later.bytes[12], &number, 4);
  return later;
}

bool Address::is_v4() const { return has_prefix(v4(0), 96); }

std::string Address::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return ::inet_ntop(family(), is_v4() ? &bytes[12] : bytes.data(), buffer.data(), buffer.size());
}

bool Address::has_prefix(const Address& network, unsigned bits) const {
  const unsigned whole = bits / 8;
  if (std::memcmp(bytes.data(), network.bytes.data(), whole) != 0) return false;
  return bits % 8 == 0 || ((bytes.at(whole) ^ network.bytes.at(whole)) >> (8 - (bits % 8))) == 0;
}

SocketAddress::SocketAddress(const Address& address, uint16_t port)
    : size(address.is_v4() ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)) {
  if (address.is_v4()) {
    sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&v4.sin_addr, &address.bytes[12], 4);
    std::memcpy(&storage, &v4, size);
  } else {
    sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&v6.sin6_addr, address.bytes.data(), 16);
    std::memcpy(&storage, &v6, size);
  }
}

void serve_on(int socket, const Address& address, uint16_t port) {
  const std::string action = sys::format("listen on {} port {}", address.text(), port);
  int type = 0;
  socklen_t size = sizeof type;
  must(action, ::getsockopt, socket, SOL_SOCKET, SO_TYPE, &type, &size);
  const int on = 1;
  if (type == SOCK_STREAM) must(action, ::setsockopt, socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const SocketAddress where(address, port);
  must(action, ::bind, socket, where.get(), where.size);
  if (type == SOCK_STREAM) must(action, ::listen, socket, SOMAXCONN);
}

uint16_t local_port(int socket) {
  sockaddr_in place{};
  socklen_t size = sizeof place;
  must("find a socket's port", ::getsockname, socket, reinterpret_cast<sockaddr*>(&place), &size);
  return ntohs(place.sin_port);
}

Fd open_socket(int family, int type, int protocol) {
  return Fd(must("create a socket", ::socket, family, type | SOCK_CLOEXEC, protocol));
}

}  // namespace hutch::sys
