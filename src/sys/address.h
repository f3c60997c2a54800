#pragma once

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "sys/fd.h"

namespace hutch::sys {

// An IP address. IPv4 is held in its IPv4-mapped form, so both spellings compare equal.
struct Address {
  std::array<uint8_t, 16> bytes{};

  // Takes every spelling that resolvers do: 127.1, 0x7f000001, ::ffff:7f00:1, [::1].
  static std::optional<Address> parse(std::string_view text);
  static Address v4(uint32_t number);

  // The address `count` further on, within its last 32 bits.
  [[nodiscard]] Address plus(uint32_t count) const;
  [[nodiscard]] bool is_v4() const;
  [[nodiscard]] int family() const { return is_v4() ? AF_INET : AF_INET6; }
  [[nodiscard]] std::string text() const;

  // Compares the first `bits` of the 128.
  [[nodiscard]] bool has_prefix(const Address& network, unsigned bits) const;

  auto operator<=>(const Address&) const = default;
};

struct SocketAddress {
  SocketAddress(const Address& address, uint16_t port);
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t size;
};

// Binds a socket, and makes a stream socket listen.
void serve_on(int socket, const Address& address, uint16_t port);
uint16_t local_port(int socket);  // Of one for IPv4.
Fd open_socket(int family, int type, int protocol = 0);

}  // namespace hutch::sys
