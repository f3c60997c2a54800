#include "http/dial.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <memory>

#include "sys/error.h"

namespace hutch::http {

bool connect_within(int socket, const sockaddr* address, unsigned size, Milliseconds limit) {
  const timeval time{.tv_sec = limit.count() / 1000, .tv_usec = limit.count() % 1000 * 1000};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) ::setsockopt(socket, SOL_SOCKET, option, &time, sizeof time);
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (::connect(socket, address, size) == 0) return true;
  if (errno == EINPROGRESS) errno = ETIMEDOUT;
  return false;
}

sys::Fd dial(const std::string& host, uint16_t port, Milliseconds limit) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first); code != 0)
    throw sys::Error(sys::format("cannot find {}: {}", host, sys::lowercase(::gai_strerror(code))));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  int code = 0;
  for (const addrinfo* one = first; one != nullptr; one = one->ai_next) {
    sys::Fd socket(::socket(one->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (socket && connect_within(socket.get(), one->ai_addr, one->ai_addrlen, limit)) return socket;
    code = errno;
  }
  sys::fail(sys::format("reach {} on port {}", host, port), code);
}

}  // namespace hutch::http
