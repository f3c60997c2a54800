// A web server for the network benchmark, fast enough to leave the path to it as the bottleneck.
// `GET /N` gives N bytes.

#include <sys/socket.h>

#include <array>
#include <csignal>
#include <thread>

#include "sys/address.h"
#include "sys/files.h"

namespace {

using namespace hutch;

void answer(const sys::Fd& peer) try {
  const std::string zeros(sys::mebibyte, '\0');
  std::array<char, 4096> request{};
  while (::read(peer.get(), request.data(), request.size() - 1) > 0) {
    size_t left = std::stoull(&request[5]);
    const std::string head = "HTTP/1.1 200 OK\r\nContent-Length: " + std::to_string(left) + "\r\n\r\n";
    const size_t first = std::min<size_t>(left, 1024);
    sys::write_all(peer.get(), head + zeros.substr(0, first));
    for (left -= first; left > 0; left -= std::min(left, zeros.size()))
      sys::write_all(peer.get(), std::string_view(zeros).substr(0, left));
  }
} catch (const std::exception& error) {
  sys::tell(error.what());
}

}  // namespace

int main() {
  std::signal(SIGPIPE, SIG_IGN);
  const sys::Fd listener = sys::open_socket(AF_INET, SOCK_STREAM);
  sys::serve_on(listener.get(), sys::Address::v4(0x7F000002), 80);
  for (;;) std::thread(answer, sys::Fd(::accept(listener.get(), nullptr, nullptr))).detach();
}
