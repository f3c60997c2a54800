#pragma once

#include <sys/socket.h>

#include "ipc/messages.h"
#include "sys/fd.h"

namespace hutch::ipc {

struct Received {
  Message message;
  std::vector<sys::Fd> descriptors;

  template <class T>
  T* as() {
    return std::get_if<T>(&message);
  }
};

// One end of a sequenced-packet socket. A message is one packet, so senders may share an end.
class Channel {
 public:
  static constexpr size_t max_descriptors = 250;

  Channel() = default;
  explicit Channel(sys::Fd socket) : socket_(std::move(socket)) {}
  static std::pair<Channel, Channel> pair();

  explicit operator bool() const { return static_cast<bool>(socket_); }
  [[nodiscard]] int fd() const { return socket_.get(); }
  void close() { socket_.reset(); }

  // False if the other side is gone.
  bool send(const Message& message, const std::vector<int>& descriptors = {}) const;

  // The same, but drops the message rather than wait for a peer that doesn't read.
  bool try_send(const Message& message, const std::vector<int>& descriptors = {}) const;

  // Waits for a message. Nothing means that the other side is gone.
  [[nodiscard]] std::optional<Received> receive() const { return read(0); }
  // The same for a short message, which it leaves in the channel.
  [[nodiscard]] std::optional<Received> peek() const { return read(MSG_PEEK); }

  [[nodiscard]] bool has_input() const;

 private:
  [[nodiscard]] std::optional<Received> read(int flags) const;
  bool transmit(const Message& message, std::vector<int> descriptors, int flags) const;

  sys::Fd socket_;
};

}  // namespace hutch::ipc
