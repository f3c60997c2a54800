#include "ipc/channel.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::ipc {
namespace {

// A longer message travels in a memory file, as the last descriptor of a one-byte packet.
constexpr size_t packet_limit = 2048;
constexpr size_t message_limit = 16 * sys::mebibyte;

struct alignas(cmsghdr) Rights {
  std::array<char, CMSG_SPACE(sizeof(int) * (PacketSocket::max_descriptors + 1))> bytes;
};

}  // namespace

std::pair<sys::Fd, sys::Fd> PacketSocket::ends() {
  std::array<int, 2> ends{};
  sys::must("create a control channel", ::socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data());
  return {sys::Fd(ends[0]), sys::Fd(ends[1])};
}

bool PacketSocket::transmit(std::string bytes, std::vector<int> descriptors, int flags) const {
  if (!socket_) return false;
  if (bytes.size() > message_limit || descriptors.size() > max_descriptors) sys::fail("send a control message", E2BIG);
  sys::Fd overflow;
  if (bytes.size() > packet_limit) {
    overflow = sys::memory_file(bytes);
    descriptors.push_back(overflow.get());
    bytes.resize(1);
  }
  iovec data{.iov_base = bytes.data(), .iov_len = bytes.size()};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1};
  Rights rights{};
  if (const size_t size = descriptors.size() * sizeof(int); size > 0) {
    header.msg_control = &rights;
    header.msg_controllen = CMSG_SPACE(size);
    auto* control = reinterpret_cast<cmsghdr*>(&rights);
    *control = {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(control), descriptors.data(), size);
  }
  if (sys::attempt(::sendmsg, fd(), &header, flags | MSG_NOSIGNAL) != -1) return true;
  if (errno == EPIPE || errno == ECONNRESET || errno == EAGAIN) return false;
  sys::fail("send a control message");
}

std::optional<ReceivedOf<std::string>> PacketSocket::read_packet(int flags) const {
  std::array<char, packet_limit> packet;
  iovec data{.iov_base = packet.data(), .iov_len = packet.size()};
  Rights rights;
  msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
  ssize_t size = sys::attempt(::recvmsg, fd(), &header, flags | MSG_CMSG_CLOEXEC);
  // A peer that died with input unread causes one reset, ahead of what it had sent.
  if (size == -1 && errno == ECONNRESET) size = sys::attempt(::recvmsg, fd(), &header, flags | MSG_CMSG_CLOEXEC);
  if (size == -1) sys::fail("receive a control message");
  if (size == 0) return std::nullopt;

  std::vector<sys::Fd> descriptors;
  if (cmsghdr* control = CMSG_FIRSTHDR(&header); control != nullptr && control->cmsg_type == SCM_RIGHTS) {
    std::vector<int> numbers((control->cmsg_len - CMSG_LEN(0)) / sizeof(int));
    std::memcpy(numbers.data(), CMSG_DATA(control), numbers.size() * sizeof(int));
    for (const int number : numbers) descriptors.emplace_back(number);
  }
  if ((header.msg_flags & MSG_CTRUNC) != 0) sys::fail("receive descriptors", EMFILE);
  std::string bytes(packet.data(), size);
  if (size == 1 && !descriptors.empty()) {
    if (flags == MSG_PEEK) ::lseek(descriptors.back().get(), 0, SEEK_SET);
    bytes = sys::read_all(descriptors.back().get(), message_limit, "a control message");
    if (flags == MSG_PEEK) ::lseek(descriptors.back().get(), 0, SEEK_SET);
    descriptors.pop_back();
  }
  return ReceivedOf<std::string>{.message = std::move(bytes), .descriptors = std::move(descriptors)};
}

bool PacketSocket::has_input() const { return sys::wait_readable(fd(), Milliseconds(0)); }

}  // namespace hutch::ipc
