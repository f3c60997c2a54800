#include "sys/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "sys/address.h"
#include "sys/error.h"
#include "sys/files.h"
#include "sys/path.h"
#include "sys/process.h"

namespace hutch::sys {
namespace {

constexpr int peer_pidfd_option = 77;  // SO_PEERPIDFD, Linux 6.5.

sockaddr_un unix_address(int directory, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::string path = join_path(descriptor_path(directory), name);
  if (path.size() >= sizeof address.sun_path) fail("name the socket " + name, ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  return address;
}

}  // namespace

Fd listen_unix(int directory, const std::string& name, int type) {
  const std::string action = "listen on " + name;
  Fd socket = open_socket(AF_UNIX, type);
  const sockaddr_un address = unix_address(directory, name);
  must(action, ::fchmod, socket.get(), 0600);
  must(action, ::bind, socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
  must(action, ::listen, socket.get(), SOMAXCONN);
  return socket;
}

Fd connect_unix(int directory, const std::string& name, int type) {
  Fd socket = open_socket(AF_UNIX, type);
  const sockaddr_un address = unix_address(directory, name);
  if (attempt(::connect, socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == -1) return {};
  return socket;
}

bool is_trusted_peer(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == -1 || peer.uid != ::geteuid()) return false;
  int pinned = -1;
  size = sizeof pinned;
  const bool exact = ::getsockopt(connection, SOL_SOCKET, peer_pidfd_option, &pinned, &size) == 0;
  if (!exact && errno != ENOPROTOOPT) return false;
  const Fd pidfd = exact ? Fd(pinned) : open_pidfd(peer.pid);
  const auto theirs = read_link(sys::format("/proc/{}/ns/user", peer.pid));
  // Still alive after the look means that the pid was not reused before it.
  return theirs && theirs == read_link("/proc/self/ns/user") && pidfd && signal_pidfd(pidfd.get(), 0);
}

}  // namespace hutch::sys
