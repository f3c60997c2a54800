#pragma once

#include <sys/socket.h>

#include "ipc/messages.h"
#include "sys/fd.h"

namespace hutch::ipc {

template <class Variant>
std::string encode(const Variant& message);
template <class Variant>
Variant decode(std::string_view bytes);

template <class Variant>
struct ReceivedOf {
  Variant message;
  std::vector<sys::Fd> descriptors;

  template <class T>
  T* as() {
    return std::get_if<T>(&message);
  }
};

// One end of a sequenced-packet socket. A message is one packet, so senders may share an end.
class PacketSocket {
 public:
  static constexpr size_t max_descriptors = 250;

  PacketSocket() = default;
  explicit PacketSocket(sys::Fd socket) : socket_(std::move(socket)) {}

  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] int fd() const { return socket_.get(); }
  void close() { socket_.reset(); }
  [[nodiscard]] bool has_input() const;

 protected:
  static std::pair<sys::Fd, sys::Fd> ends();
  [[nodiscard]] std::optional<ReceivedOf<std::string>> read_packet(int flags) const;
  bool transmit(std::string bytes, std::vector<int> descriptors, int flags) const;

 private:
  sys::Fd socket_;
};

// One that carries only the messages of `Variant`.
template <class Variant>
class ChannelOf : public PacketSocket {
 public:
  using PacketSocket::PacketSocket;
  static std::pair<ChannelOf, ChannelOf> pair() {
    auto [one, other] = ends();
    return {ChannelOf(std::move(one)), ChannelOf(std::move(other))};
  }

  // False if the other side is gone.
  bool send(const Variant& message, const std::vector<int>& descriptors = {}) const {
    return transmit(encode(message), descriptors, 0);
  }

  // The same, but drops the message rather than wait for a peer that doesn't read.
  bool try_send(const Variant& message, const std::vector<int>& descriptors = {}) const {
    return transmit(encode(message), descriptors, MSG_DONTWAIT);
  }

  // Waits for a message. Nothing means that the other side is gone.
  [[nodiscard]] std::optional<ReceivedOf<Variant>> receive() const { return read(0); }
  // The same for a short message, which it leaves in the channel.
  [[nodiscard]] std::optional<ReceivedOf<Variant>> peek() const { return read(MSG_PEEK); }

 private:
  [[nodiscard]] std::optional<ReceivedOf<Variant>> read(int flags) const {
    auto packet = read_packet(flags);
    if (!packet) return std::nullopt;
    return ReceivedOf<Variant>{decode<Variant>(packet->message), std::move(packet->descriptors)};
  }
};

using InitChannel = ChannelOf<InitMessage>;
using SpawnChannel = ChannelOf<SpawnMessage>;
using SessionChannel = ChannelOf<SessionMessage>;
using AnswerChannel = ChannelOf<AnswerMessage>;
using SocketChannel = ChannelOf<SocketMessage>;
using BrokerChannel = ChannelOf<BrokerMessage>;
using GatewayChannel = ChannelOf<GatewayMessage>;
using ControlChannel = ChannelOf<ControlMessage>;
using ViewerChannel = ChannelOf<ViewerMessage>;
using KeeperChannel = ChannelOf<KeeperMessage>;

using InitReceived = ReceivedOf<InitMessage>;
using SessionReceived = ReceivedOf<SessionMessage>;
using AnswerReceived = ReceivedOf<AnswerMessage>;
using ControlReceived = ReceivedOf<ControlMessage>;
using KeeperReceived = ReceivedOf<KeeperMessage>;

}  // namespace hutch::ipc
