// The floor for the network benchmark: a relay from 127.0.0.3:80 to 127.0.0.2:80 that only splices, on one thread.
// With any argument it is on port 81, and first answers a CONNECT, which it doesn't parse.

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "sys/address.h"
#include "sys/error.h"
#include "sys/files.h"

namespace {

using namespace hutch;

bool pass_on(int from, int to, const sys::Pipe& pipe) {
  ssize_t left = ::splice(from, nullptr, pipe.write.get(), nullptr, sys::mebibyte, SPLICE_F_NONBLOCK);
  if (left <= 0) return false;
  while (left > 0) left -= sys::must("relay", ::splice, pipe.read.get(), nullptr, to, nullptr, left, 0);
  return true;
}

void relay(const sys::Fd& client, const sys::Pipe& pipe, bool answers_connect) {
  std::array<char, 4096> request;
  if (answers_connect && ::read(client.get(), request.data(), request.size()) <= 0) return;
  const sys::SocketAddress address(sys::Address::v4(0x7F000002), 80);
  const sys::Fd server = sys::open_socket(AF_INET, SOCK_STREAM);
  sys::must("connect", ::connect, server.get(), address.get(), address.size);
  std::array<pollfd, 2> ends{{{client.get(), POLLIN, 0}, {server.get(), POLLIN, 0}}};
  const int on = 1;
  for (const pollfd& end : ends) ::setsockopt(end.fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  if (answers_connect) sys::write_all(client.get(), "HTTP/1.1 200 Connection established\r\n\r\n");
  while (::poll(ends.data(), ends.size(), -1) > 0) {
    const size_t ready = ends[0].revents != 0 ? 0 : 1;
    if (!pass_on(ends.at(ready).fd, ends.at(1 - ready).fd, pipe)) return;
  }
}

}  // namespace

int main(int argc, char** /*argv*/) try {
  const bool answers_connect = argc > 1;
  std::signal(SIGPIPE, SIG_IGN);
  const sys::Fd listener = sys::open_socket(AF_INET, SOCK_STREAM);
  sys::serve_on(listener.get(), sys::Address::v4(0x7F000003), answers_connect ? 81 : 80);
  const sys::Pipe pipe = sys::make_pipe();
  ::fcntl(pipe.write.get(), F_SETPIPE_SZ, sys::mebibyte);
  for (;;) relay(sys::Fd(::accept(listener.get(), nullptr, nullptr)), pipe, answers_connect);
} catch (const std::exception& error) {
  sys::tell(error.what());
  return 1;
}
